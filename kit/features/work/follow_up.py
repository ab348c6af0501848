"""After a regression has been timed, count each side's work, to say what work changed."""

import contextlib
from collections.abc import Iterator, Sequence

from kit.base import progress
from kit.envs.prepared import SideError, Sides
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.plan import Step
from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding, Measured, Run


def count_work(step: Step, sides: Sides, device: str, cases: Sequence[Comparison]) -> Iterator[Comparison]:
    from kit.features.work import counting

    return counting.count(step, sides, device, cases)


class WorkFollowUp(FollowUp):
    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        step, case, bad = measured.step, measured.cases[0], measured.comparison
        is_one_process = step.settings.ranks == 1 and not step.workload.command
        is_due = measured.needs_cause and len(measured.cases) == 1 and bad.verdict == "regressed" and case.is_measured
        is_due &= not bad.deciding.at_least
        if not (is_due and is_one_process and measured.experiment and "torch" in step.workload.modules()):
            return
        from kit.features.work import counting, differences
        from kit.features.work.records import record

        progress.status("Counting each side's work")
        runner = measured.experiment.runners[case.whole.key]
        pool, lines = runner.pool, bad.region.lines if bad.region and not bad.region.is_of_steps else None
        order = counting.order_for(pool, is_simulated=False, lines=lines)
        order = order._replace(calls=1) if bad.metric == "first_call" else order
        # The verdict and the profile stand without the counts.
        with contextlib.suppress(SideError):
            method = pool.resolve_method(runner.untimed_method)
            # A script may repeat something for a length of time, and a second run shows that.
            sides: Sequence[Which] = (*SIDES, "baseline") if step.workload.runs_whole else SIDES
            records = [record(pool, [which], case.whole.case, method, order)[which] for which in sides]
            if any(any(one.calls) for one in records):
                yield Finding(bad, "work", differences.compare(*records))
