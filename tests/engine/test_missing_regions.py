"""What is said of the regions that only one side has."""

import pytest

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
