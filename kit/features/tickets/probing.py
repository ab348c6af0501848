"""Find a version that is quick enough to be a baseline.

A candidate's call is stopped once it has taken many times the baseline's, but nothing bounds the baseline's. So each
version first gets a few seconds for one call, and more only if none of them has ended in that time.
"""

import itertools
from collections.abc import Callable, Sequence

from kit.base import progress
from kit.base.errors import InputError
from kit.engine.pairs import cutoffs
from kit.engine.stopping import has_pair
from kit.features.tickets.scratch_runs import scratch_run
from kit.model.plan import Plan
from kit.pipeline.features import Features

# Each round allows this many times as long as the last.
GROWTH = 4


class Probe:
    def __init__(self, plan_for: Callable[[tuple[str, str]], Plan], features: Features) -> None:
        self.plan_for, self.features = plan_for, features
        self.seconds = cutoffs.MIN_SECONDS

    def first_quick(self, sides: Sequence[str]) -> str:
        """Return the first side whose call ends in time, or the very first if none can run.

        The rounds end at the latest with the timeout, which fails a side.
        """
        # A side is installed beside the neighbour that it will be compared with.
        waiting = [*itertools.pairwise(sides), (sides[-1], sides[-2])]
        while waiting:
            for ends in list(waiting):
                if has_ended := self._ends_within(ends, self.seconds):
                    return ends[0]
                if has_ended is None:
                    waiting.remove(ends)
            self.seconds *= GROWTH
        return sides[0]

    def is_far_slower(self, ends: tuple[str, str]) -> bool:
        """Say whether the first of these takes several times as long as the quick side was allowed."""
        return self._ends_within(ends, GROWTH * self.seconds) is False

    def _ends_within(self, ends: tuple[str, str], seconds: float) -> bool | None:
        """Return None if the first side fails. Screening meets that failure again, and reports it."""
        try:
            with progress.within(lambda: f"Trying {ends[0]} for up to {seconds:g} s"):
                plan = self.plan_for(ends)
                if plan.steps[0].settings.is_counted:
                    return True
                with scratch_run(plan, self.features) as (run, step):
                    run.compare(step.model_copy(update={"probe_seconds": seconds}), has_pair)
        except cutoffs.Probed as probed:
            return probed.has_ended
        except InputError:
            pass
        return None
