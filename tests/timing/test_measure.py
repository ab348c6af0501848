"""`kit.measure` on the CPU. `test_gpu.py` has it on a GPU."""

import asyncio
import concurrent.futures
import io
import itertools
import mmap
import os
import subprocess
import sys
import tempfile
import time
import unittest.mock

import psutil
import pytest
from helpers import wait_for, write

import kit
from kit.timing import clock, host_peak, memory


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(host_peak, "ANSWER_SECONDS", 120)


def about(found, mebibytes):
    share = 0.9 if found.host_memory_is_lower_bound else 0.95
    return share * mebibytes < found.host_memory_added < mebibytes + 15


def wait_for_samples():
    """The sampler sleeps once between readings, and a busy machine may give it no turn for seconds."""
    sampler = psutil.Process(host_peak._line.process.pid)
    enough = sampler.num_ctx_switches().voluntary + 20
    wait_for(lambda: sampler.num_ctx_switches().voluntary >= enough)


def spike(mebibytes):
    with new_pages(mebibytes):
        wait_for_samples()


def new_pages(mebibytes):
    """malloc could find the room among the pages that earlier tests have freed."""
    return mmap.mmap(-1, mebibytes << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def test_a_function():
    found = kit.measure(lambda: bytearray(1000), budget=0.05)
    assert found.time > 0
    assert found.calls > 3
    assert found.event_time is None
    assert found.ratio is None
    assert "peak host memory" in repr(found)
    assert "<table>" in found._repr_html_()


def test_a_block_runs_once_and_its_freed_memory_counts():
    runs = []
    with kit.measure() as found:
        runs.append(spike(200))
        time.sleep(0.05)
    assert len(runs) == 1
    assert found.calls == 1
    assert found.time >= 0.05
    assert found.gpu_memory_added is None
    assert about(found, 200)
    assert "host memory added" in repr(found)


def test_the_timeline_shows_when_memory_was_held():
    with kit.measure() as found:
        held = b"x" * (100 << 20)
        # In pieces, so that one stall of the process cannot take it all.
        for _ in range(30):
            time.sleep(0.01)
        del held
    sizes = [moment.host_memory - found.timeline[0].host_memory for moment in found.timeline]
    assert (max(sizes), sizes[-1]) == pytest.approx((100, 0), abs=10)
    assert "data:image/svg" in found.timeline._repr_html_()
    assert "data:image/svg" in found._repr_html_()


def test_an_inner_block_takes_nothing_from_the_outer():
    with kit.measure() as outer:
        spike(200)
        with kit.measure() as inner:
            pass
    assert about(outer, 200)
    assert inner.host_memory_added < 10


def test_a_spike_below_an_earlier_peak_is_a_lower_bound_and_that_peak_stays():
    len(b"x" * (300 << 20))
    before = memory.peak()
    with kit.measure() as found:
        spike(200)
    assert memory.peak() == before
    assert about(found, 200)
    assert repr(found).count("at least") == 2


def test_a_new_peak_is_exact():
    memory.reset_peak()
    with kit.measure() as found:
        new_pages(50).close()
    assert found.host_memory_added == pytest.approx(50, abs=3)
    assert "at least" not in repr(found)


def test_an_earlier_peak_is_not_the_blocks_where_there_is_no_sampler(monkeypatch):
    monkeypatch.setattr(host_peak._line, "ask", lambda _: b"")
    len(b"x" * (200 << 20))
    with kit.measure() as found:
        held = new_pages(50)
    assert found.host_memory_added == pytest.approx(len(held) >> 20, abs=10)
    assert found.host_memory_is_lower_bound


def test_a_sampler_that_dies_is_replaced():
    with kit.measure() as found:
        host_peak._line.process.kill()
        host_peak._line.process.wait()
    assert found.host_memory_is_lower_bound
    with kit.measure():
        assert host_peak._line.process.poll() is None


def test_a_short_lived_grandchild_counts():
    words = ["sh", "-c", '"$0" -S -c "$1"; true', sys.executable, "a = b'x' * (200 << 20); input('\\n')"]
    with kit.measure() as found, subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        wait_for_samples()
        child.communicate(b"\n")
    assert about(found, 200)
    assert found.host_memory_is_lower_bound


def test_starting_a_child_does_not_count_the_parent_twice():
    held = b"x" * (100 << 20)
    with kit.measure() as found:
        for _ in range(50):
            subprocess.run(["true"], check=True)
    assert found.host_memory_added < (len(held) >> 20) / 10


def test_a_child_that_was_there_counts_with_what_it_adds():
    source = "a = b'x' * (80 << 20); input('\\n'); b = b'x' * (40 << 20); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-S", "-c", source], **pipes) as child:
        child.stdout.readline()
        with kit.measure() as found:
            child.stdin.write(b"\n")
            child.stdout.readline()
        child.stdin.write(b"\n")
    assert found.host_memory_added == pytest.approx(40, abs=5)


def test_forks_add_up_without_what_they_share_and_can_measure_too():
    source = """
        import multiprocessing
        import kit

        def hold():
            with kit.measure() as own:
                added = b"x" * (40 << 20)
            assert 35 < own.host_memory_added < 45
            full.wait()
            measured.wait()

        shared, forking = b"x" * (100 << 20), multiprocessing.get_context("fork")
        full, measured = forking.Barrier(3, timeout=120), forking.Event()
        with kit.measure() as found:
            for _ in range(2):
                forking.Process(target=hold).start()
            full.wait()
        measured.set()
        print(found.host_memory_added)
    """
    # Each fork also has a sampler of its own.
    assert 80 <= float(subprocess.check_output([sys.executable, write("forks.py", source)])) < 115


class Batches:
    __iter__ = __next__ = list


async def streamed():
    yield 1


@pytest.mark.parametrize(
    "output",
    [map(id, [1]), iter([1]), reversed([1]), itertools.count(), Batches(), streamed(), concurrent.futures.Future()],
    ids=lambda output: type(output).__name__,
)
def test_a_lazy_output_is_refused(output):
    assert clock.is_lazy(output)
    with pytest.raises(kit.InputError, match=f"lazy {type(output).__name__}"):
        kit.measure(lambda: output)


def test_finished_work_is_not_lazy():
    done = concurrent.futures.Future()
    done.set_result(1)
    with open(os.devnull) as file, tempfile.SpooledTemporaryFile() as spooled:
        outputs = [None, "text", [1], range(3), {}.items(), io.BytesIO(), file, spooled, done, map, Batches]
        assert list(filter(clock.is_lazy, outputs)) == []


def test_a_lazy_part_of_an_output_is_flagged():
    found = kit.measure(lambda: (1, {"rows": filter(None, [1])}), 0.01)
    assert found.lazy == ("filter",)
    assert "the work of the lazy filter in its output" in repr(found)


def test_an_error_passes_through_a_block_that_is_still_measured():
    with pytest.raises(KeyError), kit.measure() as found:
        raise KeyError
    assert found.calls == 1


def test_several_functions_take_turns(monkeypatch):
    order = []
    monkeypatch.setattr(time, "perf_counter", lambda real=time.perf_counter: real() / 1000 + sum(order))
    functions = {name: lambda s=s: order.append(s) for name, s in {"<a>": 0.01, "b": 0.03}.items()}
    found = kit.measure(functions, 0.3)
    assert (list(found), found["<a>"].ratio, set(order[-2:])) == (["<a>", "b"], 1, {0.01, 0.03})
    assert 1.5 < found["b"].ratio < 3.5
    assert found["b"].low < found["b"].ratio < found["b"].high
    assert "ratio (95% interval)" in repr(found)
    assert "&lt;a&gt;" in found._repr_html_()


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
        (lambda: kit.measure(lambda: zip("a", "b", strict=True)), "kit.measure(lambda: list(f()))"),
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
