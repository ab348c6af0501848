"""Saved values of every kind, compared."""

import numpy as np
import pytest
import torch
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.engine.outputs.differences import Difference, compare_saved
from kit.worker.outputs import save


def test_a_workload_that_differs_from_itself_is_unknown(house):
    write("stamp.py", "import os\nVALUE = os.urandom(8).hex()")
    write("slow.py", "import stamp, toy\ndef work():\n    toy.run()\n    return stamp.VALUE")
    [found] = kit.compare("slow.py", "toy==1.0", "toy==2.0", explain=False).main
    assert found.outputs == "unknown"
    assert "differs from itself" in found.outputs_detail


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
