"""After memory has been shown to grow, look for its holder."""

from collections.abc import Iterator

from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding, Measured, Run

SEARCHED_PER_SWEEP = 3


class LeakFollowUp(FollowUp):
    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        growths = ((case, case.whole.metrics.get("growth")) for case in measured.cases if not case.whole.done)
        leaking = [case for case, growth in growths if growth and growth.verdict == "regressed" and case.is_measured]
        if measured.needs_cause and measured.experiment and leaking:
            from kit.features.leaks.holders import find

            for case in leaking[:SEARCHED_PER_SWEEP]:
                yield Finding(case.leading, "leak", find(measured.experiment.runners[case.whole.key]))
