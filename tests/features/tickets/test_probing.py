"""Screening waits for no version that is hugely slow, wherever it stands."""

import planted
import pytest

import kit
from kit.engine.pairs import cutoffs
from kit.features.tickets.probing import Probe
from kit.features.tickets.screening import Screening
from kit.model.comparison import Comparison, Metric

ENDLESS = "import time\ndef run():\n    time.sleep(3600)\n"
CODE = "\n```python\nimport toy\ntoy.run()\n```\n"


class Planted(Probe, Screening):
    """Each side has a time, or None if it fails. `spent` counts one call of each side that is run."""

    def __init__(self, times):
        Probe.__init__(self, None, None)
        Screening.__init__(self, lambda ends: ends, None, memory_counts=False)
        self.times, self.spent = dict(zip("abcd", times, strict=False)), 0

    def _ends_within(self, ends, seconds):
        if (own := self.times[ends[0]]) is None:
            return None
        self.spent += min(own, seconds)
        return own <= seconds

    def _run(self, ends, is_brief):
        old, whole = (self.times[side] for side in ends)
        new = min(whole, max(cutoffs.MIN_SECONDS, cutoffs.FACTOR * old))
        self.spent += old + new
        own = {"metrics": {"time": Metric(verdict="regressed", ratio=new / old, at_least=new < whole)}, "pairs": [None]}
        return Comparison(baseline=ends[0], candidate=ends[1], method="forked").model_copy(update=own), ()


@pytest.mark.parametrize(
    ("times", "ends", "most"),
    [
        ([1, 900, 900], "ab", 12),
        ([900, 900, 1], "cb", 32),
        ([900, 1, 900, 900], "bc", 33),
        ([900, 1], "ba", 22),
        ([1, 900], "ab", 1),
        ([30, 900], "ab", 50),
    ],
)
def test_a_slow_version_is_never_a_baseline(times, ends, most):
    planted = Planted(times)
    sides = list(planted.times)
    assert planted.choose(sides, ("a", "b"), planted.first_quick(sides)) == tuple(ends)
    assert planted.spent <= most


@pytest.mark.parametrize(("times", "quick"), [([None, 900, 1], "c"), ([None, None], "a")])
def test_a_version_that_fails_is_passed_over(times, quick):
    planted = Planted(times)
    assert planted.first_quick(list(planted.times)) == quick


@pytest.mark.slow
def test_an_older_version_without_end_is_found_to_be_the_bad_one(house, monkeypatch):
    monkeypatch.setattr(cutoffs, "MIN_SECONDS", 0.5)
    planted.wheel(house, "0.9", ENDLESS)
    result = kit.repro(f"Slow\n\ntoy==0.9 and toy==1.0 differ.{CODE}", yes=True, explain=False, out="out")
    step = result.plan.steps[0]
    assert (step.baseline.spec, step.candidate.spec, result.verdict) == ("toy==1.0", "toy==0.9", "regressed")
