"""A fix and the slowdown that it is to mend are measured on the same device."""

import json

import pytest
from gpu_cards import HEALTHY
from helpers import write

import kit

SPINNING = """
    import torch

    def setup(device, card=0, milliseconds=5, gibibytes=0.0):
        if device == "cpu":
            return list
        held = torch.empty(int(gibibytes * 2**30) + 1, dtype=torch.uint8, device=f"cuda:{card}")
        return lambda: torch.cuda.current_stream(held.index).launch(milliseconds / 1000)
"""


@pytest.mark.heavy
def test_a_fix_that_cannot_use_the_gpu_takes_the_whole_run_off_it(cards, tmp_path):
    (tmp_path / "machine.json").write_text(json.dumps(HEALTHY | {"build": None}))
    slow = kit.Side("host", "slow", {"milliseconds": 20})
    result = kit.verify(write("w.py", SPINNING), "host", slow, f"SIMULATED_GPU={tmp_path}", budget=0.01)
    assert [(each.device, bool(each.pairs)) for each in result.main] == [("cpu", True)] * 2
    assert result.main[1].fix.status != "fixed"
