"""`kit.measure` on the CPU. `test_gpu.py` has it on a GPU."""

import asyncio
import subprocess
import sys
import time
import unittest.mock

import pytest

import kit
from kit.worker import memory


def test_a_function():
    found = kit.measure(lambda: bytearray(1000), budget=0.05)
    assert (found.time > 0, found.calls > 3, found.event_time, found.ratio) == (True, True, None, None)
    assert "peak host memory" in repr(found)
    assert "<table>" in found._repr_html_()


def test_a_block_runs_once_and_its_freed_memory_counts():
    runs = []
    with kit.measure() as found:
        runs.append(len(b"x" * (200 << 20)))
        time.sleep(0.05)
    assert (len(runs), found.calls, found.time >= 0.05, found.gpu_memory_added) == (1, 1, True, None)
    assert found.host_memory_added == pytest.approx(200, rel=0.05)
    assert "host memory added" in repr(found)


def test_the_timeline_shows_when_memory_was_held():
    with kit.measure() as found:
        held = b"x" * (100 << 20)
        time.sleep(0.3)
        del held
    sizes = [moment.host_memory - found.timeline[0].host_memory for moment in found.timeline]
    assert (max(sizes), sizes[-1]) == pytest.approx((100, 0), abs=10)
    assert "data:image/svg" in found.timeline._repr_html_()
    assert "data:image/svg" in found._repr_html_()


def test_an_inner_block_takes_nothing_from_the_outer():
    with kit.measure() as outer:
        len(b"x" * (200 << 20))
        with kit.measure() as inner:
            pass
    assert (outer.host_memory_added, inner.host_memory_added) == pytest.approx((200, 0), abs=10)


def test_an_earlier_peak_is_not_the_blocks_where_it_cannot_be_reset(monkeypatch):
    monkeypatch.setattr(memory, "reset_peak", lambda: False)
    len(b"x" * (200 << 20))
    with kit.measure() as found:
        held = b"x" * (50 << 20)
    assert found.host_memory_added == pytest.approx(len(held) >> 20, abs=10)


def test_an_error_passes_through_a_block_that_is_still_measured():
    with pytest.raises(KeyError), kit.measure() as found:
        raise KeyError
    assert found.calls == 1


def test_several_functions_take_turns():
    order = []
    functions = {name: lambda s=s: order.append(s) or time.sleep(s) for name, s in {"<a>": 0.01, "b": 0.03}.items()}
    found = kit.measure(functions, 0.3)
    assert (list(found), found["<a>"].ratio, set(order[-2:])) == (["<a>", "b"], 1, {0.01, 0.03})
    assert 1.5 < found["b"].ratio < 3.5
    assert found["b"].low < found["b"].ratio < found["b"].high
    assert ("ratio (95% interval)" in repr(found), "&lt;a&gt;" in found._repr_html_()) == (True, True)


def test_a_decorator_may_supply_the_arguments():
    assert kit.measure(unittest.mock.patch("os.getlogin")(lambda login: None), 0.01).calls


def setup():
    return lambda: None


def batches():
    yield 1


def read_too_soon():
    with kit.measure() as found:
        return found.time


def enter_with_a_function():
    with kit.measure(list, 0.01):
        pass


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        (lambda: kit.measure(sorted, [2, 1]), "kit.measure(lambda: sorted(...))"),
        (lambda: kit.measure(round, 3), "kit.measure(lambda: round(...))"),
        (lambda: kit.measure(dict, a=1), "kit.measure(lambda: dict(...))"),
        (lambda: kit.measure(lambda x: x), "not a decorator"),
        (lambda: kit.measure(list, 0.01)(), "not a decorator"),
        (lambda: kit.measure()(list), "not a decorator"),
        (lambda: kit.measure(setup), "kit.measure(setup())"),
        (lambda: kit.measure(batches), "kit.measure(lambda: list(batches()))"),
        (lambda: kit.measure(lambda: asyncio.sleep(1)), "asyncio.run("),
        (lambda: kit.measure(None), "kit.measure(lambda: ...)"),
        (lambda: kit.measure({"a": 1}), "kit.measure(lambda: ...)"),
        (lambda: kit.measure([list, dict]), 'kit.measure({"old": f'),
        (lambda: kit.measure({}), "nothing to measure"),
        (lambda: kit.measure(list, 0), "above zero"),
        (read_too_soon, "after the block"),
        (enter_with_a_function, "with kit.measure() as m"),
    ],
)
def test_misuse_gets_the_right_call(misuse, advice):
    with pytest.raises(kit.InputError) as refusal:
        misuse()
    assert advice in str(refusal.value)


def test_nothing_heavy_is_loaded_until_it_is_displayed():
    source = (
        "import sys, kit\nprint(kit.measure({'a': list}, 0.01))\nwith kit.measure() as m: pass\nprint(m, *sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", source], text=True).split()
    assert not {"pandas", "papermill", "matplotlib", "numpy", "torch"} & set(loaded)
