import os

import numpy as np
import planted
import pytest
import torch
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.engine.outputs.differences import Difference, compare_saved
from kit.worker.outputs import save


def explained(house, old, new, files=(None, None), **options):
    planted.wheel(house, "7.0", old, files=files[0])
    planted.wheel(house, "8.0", new, files=files[1])
    [found] = kit.compare("slow.py", "toy==7.0", "toy==8.0", proof=False, **options).main
    assert found.verdict == "regressed"
    return found


def test_a_built_in_is_charged_to_its_caller_and_cosmetic_changes_are_ignored(house):
    old = """
        DATA = [n * 7919 % 10007 for n in range(50000)]

        def smallest(data):
            return min(data)

        def run():
            return smallest(DATA)
    """
    new = old.replace("min(data)", "sorted(data)[0]").replace("run():", 'run() -> int:\n            "Doc."  # remark')
    found = explained(house, old, new)
    assert [suspect.name for suspect in found.suspects] == ["smallest"]
    assert found.suspects[0].diff.endswith("-    return min(data)\n+    return sorted(data)[0]")
    assert ("sorted", "smallest", "new") in [(s.name, s.where, s.mark) for s in found.explanation.hot_spots]


def test_code_that_moved_and_was_renamed(house):
    body = (
        "import time\ndef {}():\n    rounds = 1\n    for _ in range(rounds):\n        time.sleep({})\n    return rounds"
    )
    old = "from .a import wait\ndef run():\n    return wait()"
    new = "from .b import linger\ndef run():\n    return linger()"
    found = explained(house, old, new, ({"a.py": body.format("wait", 0.004)}, {"b.py": body.format("linger", 0.02)}))
    assert [(s.name, s.was) for s in found.suspects] == [("linger", "wait in toy/a.py")]


def test_the_caller_that_calls_more_is_ranked_above_its_callee(house):
    new = planted.FAST.replace("pause(0.004)", "for _ in range(6): pause(0.004)").replace(
        "(seconds)\n", "(seconds + 0)\n"
    )
    found = explained(house, planted.FAST, new)
    assert found.suspects[0].name == "run"
    assert ("pause", "called more") in [(spot.name, spot.mark) for spot in found.explanation.hot_spots]


def test_a_changed_constant_is_a_change(house):
    source = "import time\nDELAY = {}\ndef run():\n    time.sleep(DELAY)"
    assert "+DELAY = 0.02" in explained(house, source.format(0.004), source.format(0.02)).suspects[0].diff


def test_no_changed_python_is_said_plainly(house):
    source = "import time\nd = float(open(__path__[0] + '/n').read())\ndef run():\n    time.sleep(d)"
    found = explained(house, source, source, ({"n": "0.004"}, {"n": "0.02"}))
    assert found.suspects == []
    assert "no good suspect" in found.explanation.summary
    assert "toy (7.0 to 8.0)" in found.explanation.summary


def test_memory_is_explained_by_allocation(house):
    source = "def table():\n    return b'x' * ({} << 20)\ndef run():\n    return len(table())"
    found = explained(house, source.format(1), source.format(100), metric="host_memory")
    assert (found.suspects[0].name, found.explanation.unit) == ("table", "MiB")
    assert (found.outputs, found.outputs_detail) == ("different", "output was 1048576, and is 104857600.")


def test_backward_work_is_charged_to_the_forward_code(house):
    source = """
        import time
        import torch

        class Op(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x, delay: setattr(ctx, "delay", delay) or x + 1)
            backward = staticmethod(lambda ctx, grad: (time.sleep(ctx.delay) or grad, None))

        def layer(x):
            return Op.apply(x, {})

        def run():
            layer(torch.ones(3, requires_grad=True)).sum().backward()
    """
    found = explained(house, source.format(0.004), source.format(0.04), requirements="torch")
    assert found.suspects[0].name == "layer"
    assert "OpBackward" in [spot.name for spot in found.explanation.hot_spots if spot.kind == "operator"]


def test_a_failed_explanation_keeps_the_verdict(house):
    write(
        "slow.py", "import os, sys, toy\ndef work():\n    toy.run()\n    if sys.getswitchinterval() < 0.001: os.abort()"
    )
    assert "could not be profiled" in explained(house, planted.FAST, planted.SLOW).explanation.summary


def test_a_workload_that_differs_from_itself_is_unknown(house):
    write("stamp.py", "import os\nVALUE = os.urandom(8).hex()")
    write("slow.py", "import stamp, toy\ndef work():\n    toy.run()\n    return stamp.VALUE")
    [found] = kit.compare("slow.py", "toy==1.0", "toy==2.0", explain=False).main
    assert found.outputs == "unknown"
    assert "differs from itself" in found.outputs_detail


@pytest.mark.heavy
@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts native threads")
@pytest.mark.parametrize(("cost", "is_cause"), [("threads if threads > cap else 1", True), ("6", False)])
def test_oversubscription_is_named_only_if_a_cap_removes_the_slowdown(cost, is_cause):
    script = write(
        "pool.py",
        f"""
        import os, threading, time
        cap = len(os.sched_getaffinity(0))
        threads = int(os.environ.get("OMP_NUM_THREADS", cap + 5))
        for _ in range(threads - 1):
            threading.Thread(target=time.sleep, args=[99], daemon=True).start()

        def work():
            time.sleep(0.01 * ({cost}) if "NEW" in os.environ else 0.01)
        """,
    )
    result = kit.compare(script, "host", "NEW=1", ranks=2)
    assert result.main[0].oversubscription.is_cause is is_cause
    assert ("Set OMP_NUM_THREADS=" in str(result)) is is_cause


def difference(folder, old, new):
    save(old, str(folder / "old"))
    save(new, str(folder / "new"))
    return compare_saved(folder / "old", folder / "new")


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (torch.ones(4), torch.ones(4) + 1e-6, None),
        (torch.ones(4, dtype=torch.bfloat16), torch.ones(4, dtype=torch.bfloat16) + 0.01, None),
        (np.array([np.nan, np.inf]), np.array([np.nan, np.inf]), None),
        ({1, "a"}, {"a", 1}, None),
        (np.float64(2), 2.0, None),
        (torch.tensor(0.1).item(), torch.tensor(0.1000001).item(), None),
        (np.ones(4), np.ones(4) + 1e-6, "in 4 of 4 values"),
        ({"a": [torch.eye(2)]}, {"a": [torch.eye(2).triu(1)]}, "output['a'][0] differs"),
        (np.array([1, 2, 2**60]), np.array([1, 2, 2**60 + 1]), "at [2]"),
        (np.array([1.0, 2.0]), np.array([1.0, np.nan]), "is nan"),
        (torch.tensor([0.5, -1e9]), torch.tensor([0.6, -1e9]), "in 1 of 2 values"),
        (torch.ones(2), torch.ones(3), "had shape (2,)"),
        (torch.ones(2), torch.ones(2).half(), "was float32, and is float16"),
        ("a" * 50 + "x", "a" * 50 + "y", "from character 40"),
        ({"a": 1}, {"b": 1}, "output['a'] is gone"),
    ],
)
def test_outputs(tmp_path, old, new, where):
    found = difference(tmp_path, old, new)
    assert not found.unknown
    assert where in found.differences[0] if where else not found.differences


def test_what_cannot_be_compared_is_unknown(tmp_path):
    assert difference(tmp_path, [object()], [object()]).unknown == ["output[0] is object"]
    assert difference(tmp_path, None, None).unknown


def test_real_dtensors_are_read(tmp_path):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = init_device_mesh("cpu", (1,))
        ones, twos = (distribute_tensor(torch.full((4, 4), value), mesh, [Shard(0)]) for value in (1.0, 2.0))
        assert "was 1, and is 2" in difference(tmp_path, ones, twos).differences[0]
        assert difference(tmp_path, ones, torch.ones(4, 4)) == Difference()
    finally:
        torch.distributed.destroy_process_group()


def test_one_ranks_part_of_a_dtensor_cannot_show_that_the_whole_is_the_same(tmp_path):
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        mesh = init_device_mesh("cpu", (2,))
        ones, twos, columns = (
            DTensor.from_local(torch.full(shape, value), mesh, [Shard(axis)])
            for shape, value, axis in (((2, 4), 1.0, 0), ((2, 4), 2.0, 0), ((4, 2), 1.0, 1))
        )
        assert difference(tmp_path, ones, twos).differences
        for other in (ones, columns):
            found = difference(tmp_path, ones, other)
            assert found.differences == []
            assert "spread over the ranks" in found.unknown[0]
    finally:
        torch.distributed.destroy_process_group()


def test_tf32_forgives_noise_but_not_an_error_of_one_percent(tmp_path):
    old = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    for new, differs in ((old + 1e-3 * old.flip(0), False), (1.01 * old, True)):
        save(old, str(tmp_path / "old"))
        save(new, str(tmp_path / "new"))
        assert bool(compare_saved(tmp_path / "old", tmp_path / "new", tf32=True).differences) == differs


def test_a_tensor_that_only_wraps_others_is_unknown(tmp_path):
    from torch.testing._internal.two_tensor import TwoTensor

    ones, twos = (TwoTensor(torch.full((4,), value), torch.full((4,), value)) for value in (1.0, 2.0))
    assert difference(tmp_path, ones, twos).unknown == ["output is TwoTensor"]


@pytest.mark.heavy
@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_a_large_output_is_never_copied_whole(tmp_path, zeros, monkeypatch):
    monkeypatch.setattr("kit.worker.outputs.MAX_BYTES", 1 << 20)
    old, new = zeros(1 << 25), zeros(1 << 25)
    new[-1] = 1
    with kit.measure() as saving:
        assert "too large" in difference(tmp_path, old, new).unknown[0]
    assert saving.host_memory_added < 64


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=15))
def test_every_value_equals_itself_and_not_a_longer_one(tmp_path_factory, value):
    folder = tmp_path_factory.getbasetemp()
    assert not difference(folder, [value], [value]).differences
    assert difference(folder, [value], [value, 0]).differences
