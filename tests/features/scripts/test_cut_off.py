"""A script whose slow side is not waited for."""

import planted
import pytest
from helpers import write

import kit
from kit.engine.pairs import cutoffs

pytestmark = pytest.mark.heavy

SCRIPT = """
import os, time

def slow(name):
    time.sleep(float(os.environ.get(name, 0.002)))

slow("SET_UP")
began = time.perf_counter()
slow("TIMED")
print(time.perf_counter() - began)
"""


def test_the_region_that_it_was_stopped_in_is_the_one_that_regressed(hang, few_restarts):
    slow = f"pause(float(os.getenv(name, 0.002)))\n    if os.getenv(name) == '3600':\n        {hang('cutoff')}"
    script = SCRIPT.replace("time.sleep(float(os.environ.get(name, 0.002)))", slow).replace("perf_counter", "time")
    result = kit.compare(write("s.py", planted.beside(script)), "TIMED=0.002", "TIMED=3600", explain=False)
    [comparison] = result.main
    assert (comparison.verdict, comparison.deciding.at_least) == ("regressed", True)
    assert comparison.region.lines[0] <= 12 <= comparison.region.lines[1]


def test_a_script_that_is_slow_before_its_region_runs_to_its_end(monkeypatch):
    monkeypatch.setattr(cutoffs, "MIN_SECONDS", 0.5)
    result = kit.compare(write("s.py", SCRIPT), "SET_UP=0.002", "SET_UP=1", explain=False, budget=0.1)
    pairs = [pair for comparison in result.comparisons for pair in comparison.pairs]
    assert pairs
    assert not any(pair.candidate.cut_off for pair in pairs)
