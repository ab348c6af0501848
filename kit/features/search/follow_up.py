"""Bisect between the two ends of a step, once they are known to differ."""

from collections.abc import Callable, Iterator

from kit.model.findings import Bisection
from kit.model.plan import Plan, Step
from kit.model.result import Result
from kit.pipeline.environments import Environments
from kit.pipeline.features import FollowUp, Reader
from kit.pipeline.run import Finding, Measured, Run


class EndsReader(Reader):
    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Check the ends of each bisection, and give them as exact releases or commits."""
        if not any(step.bisect for step in plan.steps):
            return plan
        from kit.features.search.bisecting import with_exact_ends

        steps = [with_exact_ends(step, environments) if step.bisect else step for step in plan.steps]
        return plan.model_copy(update={"steps": steps})


class SearchFollowUp(FollowUp):
    """`profile` gives the cost that was added in each imported module, so that the likeliest packages come first."""

    def __init__(self, profile: Callable[[Run, Step], dict[str, float]] | None = None) -> None:
        self.profile = profile

    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        if measured.step.bisect:
            from kit.features.search.bisecting import bisect

            yield from bisect(run, measured, self.profile)

    def conclude(self, result: Result) -> Iterator[Finding]:
        """A run that was stopped while it measured the ends is still a bisection, and an unfinished one."""
        if not (result.complete or result.bisect) and any(step.bisect for step in result.plan.steps):
            yield Finding(result, "bisect", Bisection(package=""))
