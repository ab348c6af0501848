"""Profiles of work on a simulated GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from gpu_cards import SIMULATED

import kit
from kit.api import view_of
from kit.cli.doctor.harness import Harness
from kit.features.causes.profiling import profiles
from kit.report.downloads import other_files
from kit.worker.messages import Costs

# The simulated card follows the host's clock. Here that moves as the main thread sleeps, and a little with each look.
ON_A_FAKE_CLOCK = """
import threading

if not hasattr(time, "now"):
    time.now = time.monotonic()
    naps = [0]

    def sleep(seconds, really=time.sleep):
        if threading.current_thread() is not threading.main_thread():
            naps[0] += type(threading.current_thread()).__name__ == "_Sampler"
            return really(seconds)
        time.now += seconds or 1e-4
        # The profiler's sampler must see where that time went.
        seen = naps[0] + 2
        while seconds and naps[0] < seen and any(type(one).__name__ == "_Sampler" for one in threading.enumerate()):
            really(0.001)

    def look():
        time.now += 1e-7
        return time.now

    time.sleep, time.monotonic, time.perf_counter = sleep, look, look

def load_batch():
    time.sleep(0.015)
"""


@pytest.mark.heavy
def test_an_added_wait_gets_the_plain_loops_ratio_and_is_the_first_suspect(
    cards, tmp_path, few_restarts, patient_proof
):
    lab = Harness(tmp_path, "cuda")
    lab.source += ON_A_FAKE_CLOCK
    old, new = lab.truth("training", {}, {"READS_BACK": True})
    sides = lab.side({}, "old"), lab.side({"READS_BACK": True}, "new")
    result = kit.compare(lab.workload("training"), *sides, out="out")
    [found] = result.main
    assert found.device == "cuda"
    assert found.verdict == "regressed"
    assert new / old > 1.6
    assert found.ratio == pytest.approx(new / old, rel=0.1)
    assert [suspect.name for suspect in found.suspects] == ["log_loss"]
    assert "makes the host wait" in found.explanation.notes[-1]

    Path("repro.py").write_bytes(next(file.data for file in other_files(view_of(result))[0] if file.name == "repro.py"))
    variables = os.environ | {"PYTHONPATH": f"{lab.fixture({}).parent}:{SIMULATED}"}
    printed = subprocess.check_output([sys.executable, "repro.py"], env=variables, text=True)
    assert float(re.match(r"median ([\d.]+) ms", printed)[1]) / 1000 < (old + new) / 2


def test_a_gpu_profile_is_not_shrunk_to_the_time_of_overlapped_calls(monkeypatch):
    # With each kernel waited for, the step takes 30 ms. In a plain loop it takes 15.
    stacks = [[[("w.py", "step", 1, 2)], 0.03]]
    costs = Costs(0.03, stacks, operators=[("aten::mm", [1, 0.015])])
    monkeypatch.setattr(profiles, "run_tools", lambda *_: {"sampler": costs, "tracer": costs})
    pairing = Mock()
    pairing.pool.prepared = {"baseline": SimpleNamespace(search_path=[], project=None)}
    pairing.pool.launchers, pairing.pool.line_numbers = {"baseline": Mock()}, {"baseline": None}
    pairing.samples.is_about_memory, pairing.samples.deciding.baseline = False, 0.015
    found = profiles._profile(pairing, "baseline", on_gpu=True, blocking=True)
    assert (found.total, found.operators["aten::mm"][1]) == pytest.approx((0.03, 0.015))
