"""What is said of the regions that only one side has."""

import random

import pytest
import simulated

from kit.engine.case import CaseSamples
from kit.engine.judge.alerts import OWN_STATEMENT
from kit.engine.regions import why_missing
from kit.worker.messages import Span


@pytest.mark.parametrize(
    ("kind", "seconds", "scripts_differ", "is_missed"),
    [
        ("statements", 1e-5, False, True),
        ("statements", 1e-5, True, False),
        ("statements", 0.1, True, True),
        ("clock", 1e-5, True, True),
    ],
)
def test_only_a_short_statement_of_scripts_that_differ_is_passed_over(kind, seconds, scripts_differ, is_missed):
    spans = {"baseline": {}, "candidate": {"3 > 3": Span("3", "3", kind, {}, [seconds])}}
    assert bool(why_missing(spans, [], scripts_differ)) == is_missed


@pytest.mark.parametrize(
    ("reason", "pairs", "verdict"),
    [(OWN_STATEMENT, 1, "unchanged"), (OWN_STATEMENT, 6, "inconclusive"), ("Another path.", 1, "inconclusive")],
)
def test_one_stall_in_a_sides_own_statement_withholds_no_verdict(reason, pairs, verdict):
    rng, samples = random.Random(0), CaseSamples(horizon=10, audit="none")
    for number in range(10):
        pair = simulated.pair(rng, 1, generation=number)
        pair.unseen = reason if number < pairs else ""
        samples.add(pair, "forked")
    assert samples.verdict == verdict
