"""On a busy machine, give the sides only as many threads as there are free cores.

Threads that wait for each other lose far more than their share when one of them has no core, and that noise would
hide even a large regression. Fewer threads can show a regression, but the judge lets them give no reassurance.

Sweeps, commands and GPU work are left alone.
"""

from collections.abc import Sequence

from kit.engine import machine
from kit.engine.case import CaseSamples
from kit.engine.judge import load
from kit.engine.pairs import crowding
from kit.engine.stopping import StopRule
from kit.inputs import sides
from kit.model.comparison import SIDES, Comparison
from kit.model.plan import Step


class ThreadCap:
    """Once it is set, it holds for the rest of the run, so that a fix is measured as the slowdown was."""

    def __init__(self, earlier: Sequence[Comparison]) -> None:
        self.threads = next((comparison.threads for comparison in earlier if comparison.threads_capped), None)

    def applied(self, step: Step) -> Step:
        if self.threads is None or not _may_cap(step):
            return step
        settings = step.settings.model_copy(update={"threads": self.threads})
        return step.model_copy(update={"settings": settings, "threads_capped": True})

    def watching(self, step: Step, until: StopRule) -> tuple[Step, StopRule]:
        """Return a step and a stop rule that raise `Crowded` once the machine turns out to be busy."""
        if self.threads is not None or not _may_cap(step):
            return step, until
        checked = 0

        def is_done(samples: CaseSamples) -> bool:
            nonlocal checked
            if len(samples.pairs) > checked:
                checked = len(samples.pairs)
                _check_latest(samples)
            return until(samples)

        return step.model_copy(update={"may_be_capped": True}), is_done

    def lift_if_quiet(self, main: Sequence[Comparison]) -> bool:
        """Lift the cap if only it stands between the run and a verdict, and the other programs have ended."""
        has_regression = any(comparison.verdict == "regressed" for comparison in main)
        is_withheld = any(one.threads_capped and one.withheld and not one.done for one in main)
        is_lifted = is_withheld and not has_regression and machine.load_now() <= load.BUSY_CORES
        self.threads = None if is_lifted else self.threads
        return is_lifted


def _may_cap(step: Step) -> bool:
    """A number that the user has chosen stays, and where there are ranks, threads may be the very question."""
    variables = {name for side in (step.baseline, step.candidate) for name in sides.parse(side.spec).variables}
    is_chosen = step.settings.threads or variables & set(machine.THREAD_VARIABLES)
    is_plain = step.settings.ranks == 1 and len(step.cases) == 1 and not step.workload.command
    return is_plain and not (is_chosen or step.settings.judges_memory or step.depth == "profile")


def _check_latest(samples: CaseSamples) -> None:
    pair = samples.pairs[-1]
    threads = min(samples.cores, max(getattr(pair, which).working_threads for which in SIDES))
    is_open = samples.by_figures == "inconclusive" and pair.candidate.gpu_memory is None
    if threads > 1 and is_open and load.is_disturbed(pair, samples.cores):
        crowding.check(threads, samples.cores)
