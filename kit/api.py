"""The functions that users call."""

import contextlib
import os
from typing import Any

from kit.base import progress
from kit.base.errors import RegressionError, RunError
from kit.inputs.scripts import WorkloadSource
from kit.model.plan import Plan
from kit.model.result import Result
from kit.report.watchers import default_observer
from kit.runs import runner
from kit.runs.steps import PLAN_ONLY_VARIABLE, SideSource, plan
from kit.runs.store import Out


def watched() -> contextlib.AbstractContextManager[None]:
    """Show progress, unless a front has already arranged to."""
    return contextlib.nullcontext() if progress.is_observed() else default_observer()


def run(plan: Plan, out: Out = None) -> Result:
    """Carry out a plan, and store its result and report in `out`: by default, a new folder under `outputs/`."""
    with watched():
        if os.environ.get(PLAN_ONLY_VARIABLE):
            runner.build_environments(plan)
            # papermill takes this as the notebook's end.
            raise SystemExit(0)
        return runner.run(plan, out)


def compare(
    workload: WorkloadSource,
    baseline: SideSource,
    *candidates: SideSource,
    out: Out = None,
    check: bool = False,
    **options: Any,
) -> Result:
    """Measure a workload on each candidate against the baseline.

    The options are those of `kit compare`, with underscores, `requirements` for `--with` and `explain` for
    `--no-explain`. `params` holds the arguments of `setup`, and `cases`, a list of such, makes a sweep.
    With `check`, a regression or a failed side raises, after the report is written.
    """
    result = run(plan(workload, baseline, *candidates, **options), out)
    if check and (status := result.exit_status(check)):
        raise (RegressionError if status == 1 else RunError)(str(result))
    return result


def bisect(workload: WorkloadSource, good: SideSource, bad: SideSource, *, out: Out = None, **options: Any) -> Result:
    """Find the first bad release or commit between two sides, or the one with the fix. Options as for `compare`."""
    return compare(workload, good, bad, out=out, bisect=True, **options)
