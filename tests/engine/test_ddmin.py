"""Delta debugging."""

from hypothesis import given, settings
from hypothesis import strategies as st

from kit.engine.ddmin import ddmin


@settings(derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 19), min_size=1, max_size=3))
def test_the_fewest_are_just_those_that_are_needed(needed):
    assert set(ddmin(range(20), lambda some: needed <= set(some), lambda: True)) == needed
