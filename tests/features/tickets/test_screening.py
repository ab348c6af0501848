"""The figures choose a ticket's sides."""

import math

import planted
import pytest

import kit
from kit.features.tickets.screening import Change, Screening, change_in
from kit.model.comparison import Comparison, Failure, Metric
from kit.model.findings import Work

CODE = "\n```python\nimport toy\ndef work():\n    return toy.run()\nwork()\n```\n"
QUICK = {"yes": True, "explain": False, "out": "out", "metric": "time"}


def sides_of(result):
    step = result.plan.steps[0]
    return step.baseline.spec, step.candidate.spec


def test_the_slow_one_of_several_versions_is_found_and_kept_on_resuming(house, few_restarts):
    planted.wheel(house, "1.2", planted.SLOW)
    text = f"Slow\n\nI have tried toy==1.0, toy==1.2 and toy==2.0.{CODE}"
    result = kit.repro(text, **QUICK)
    assert (sides_of(result), result.verdict) == (("toy==1.0", "toy==1.2"), "regressed")
    assert any(str(note).startswith("Screening toy==2.0 against toy==1.2") for note in result.plan.notes)
    assert kit.repro(text, **QUICK).started == result.started


def test_a_good_side_that_is_the_slower_needs_no_second_command(house, few_restarts):
    planted.wheel(house, "2.1", planted.FAST)
    result = kit.repro(f"Slow\n\ntoy==2.0 and toy==2.1 differ.{CODE}", **QUICK)
    assert (sides_of(result), result.verdict) == (("toy==2.1", "toy==2.0"), "regressed")
    assert "toy==2.1" in (result.folder / "params.yaml").read_text().partition("matrix")[0]


def pair(ratio):
    """It stands in for a pair as its log ratio, which the fixture below passes through."""
    return math.log(ratio)


@pytest.fixture
def plain_pairs(monkeypatch):
    monkeypatch.setattr("kit.features.tickets.screening.typical_log_ratio", float)


def test_one_stall_is_no_clear_change(plain_pairs):
    own = {"metrics": {"time": Metric(verdict="inconclusive", ratio=3)}, "pairs": [pair(1), pair(27), pair(1)]}
    comparison = Comparison(baseline="old", candidate="new").model_copy(update=own)
    assert not change_in(comparison, (), memory_counts=False).is_clearly_worse


class Planted(Screening):
    """Each side has a time, or None if it fails."""

    def __init__(self, seconds):
        super().__init__(lambda ends: ends, None, memory_counts=False)
        self.seconds = seconds

    def _run(self, ends, is_brief):
        old, new = (self.seconds[side] for side in ends)
        comparison = Comparison(baseline=ends[0], candidate=ends[1], method="forked")
        if not (old and new):
            comparison.fail(Failure(side="candidate" if old else "baseline", kind="error", cause="Boom"))
            return comparison, ()
        verdict = "regressed" if new / old > 1.05 and not is_brief else "inconclusive"
        verdict = "improved" if new / old < 0.85 else verdict
        own = {
            "verdict": verdict,
            "metrics": {"time": Metric(verdict=verdict, ratio=new / old)},
            "pairs": [pair(new / old)],
        }
        return comparison.model_copy(update=own), ()


@pytest.mark.parametrize(
    ("seconds", "ends"),
    [
        ([1, 1, 5, 5], "bc"),
        ([1, 5, 0.9, 0.9], "ab"),
        ([5, 5, 5, 1], "dc"),
        ([1.3, 1, 1, 1], "cd"),
        ([1, None, 5, 5], "ac"),
        ([None, 1, 5, 5], "bc"),
        ([1, 1.1, 1, 1], "cd"),
        ([1, 1.1, 1.1, None], "ab"),
    ],
)
def test_which_neighbours_are_chosen(seconds, ends, plain_pairs):
    assert Planted(dict(zip("abcd", seconds, strict=True))).choose("abcd", ("c", "d")) == tuple(ends)


@pytest.mark.parametrize(
    ("seconds", "ends"), [([1, 1, 1.2, 1.2], ("a", "b")), ([0.2, 1, 1, 1], ("<", "a")), ([0.9, 1, 1, 1], None)]
)
def test_what_else_is_tried_before_reassuring(seconds, ends, plain_pairs):
    screening = Planted(dict(zip("<abc", seconds, strict=True)))
    ran = screening.choose("abc", ("b", "c"))
    assert screening.second_look(ran, Change(0, 0, False, False), [("<", "a")]) == ends


@pytest.mark.parametrize(
    ("totals", "is_better"),
    [
        ({"operators": (99, 99)}, False),
        ({"operators": (99, 49)}, True),
        ({"operators": (99, 49), "bytes": (9, 99)}, False),
    ],
)
def test_by_counts_the_older_side_is_good_unless_it_alone_does_more(totals, is_better):
    counted = Comparison(baseline="old", candidate="new", method="counted", work=Work(totals=totals))
    change = change_in(counted, (), memory_counts=False)
    assert change.is_clearly_better == is_better
    assert not is_better or change.better == pytest.approx(math.log(2))
