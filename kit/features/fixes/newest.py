"""Measure the newest release of the package that regressed."""

import os

from packaging.version import InvalidVersion, Version

from kit.base.errors import KitError
from kit.engine.judge.fix_status import other_regressions
from kit.envs import host
from kit.envs.prepared import SideError, Sides
from kit.envs.releases import ordinary, releases
from kit.inputs.sides import with_requirement
from kit.model.comparison import Comparison
from kit.model.findings import Newest
from kit.model.plan import Step
from kit.model.result import Upgrade
from kit.model.side import Side
from kit.pipeline.fix_trials import FixTrials, Rigour
from kit.pipeline.planning import verifying
from kit.pipeline.run import Run
from kit.pipeline.store import CELL_VARIABLE

# Measuring it ends after about this many starts of the sides, or this many seconds if that is longer.
MAX_STARTS, MIN_SECONDS = 5, 30.0


def newest_release(run: Run, step: Step, bad: Comparison) -> Newest | None:
    """Return None if there is no such release to ask about, or if the run has candidates of its own for that."""
    release = run.result.release_of(bad)
    candidates = {planned.candidate.spec for planned in run.result.plan.steps if planned.role == "main"}
    if release is None or len(candidates) > 1 or os.environ.get(CELL_VARIABLE):
        return None
    # A date that the user has set rules out later releases. One that the kit has set does not.
    if run.result.plan.steps[step.index].settings.as_of:
        return None
    try:
        offered = ordinary(releases(release.package, run.environments.indexes(run.result.plan.steps[step.index])))
        old, new = Version(release.old), Version(release.new)
    except KitError as error:
        return Newest(package=release.package, version="", reason=str(error))
    except InvalidVersion:
        return None
    if not offered or new < old:
        return None
    if offered[-1] <= new:
        return Newest(package=release.package, version=release.new, status="not fixed", ratio=bad.ratio)
    newest = Newest(package=release.package, version=str(offered[-1]))
    if release.package in host.TORCH:
        return newest.model_copy(update={"reason": "It is too large to fetch unasked."})
    return _measured(newest, release, FixTrials(run, step, bad))


def _prepared(step: Step, trials: FixTrials) -> Sides:
    """The good side keeps the dependencies of its day, and the newest release gets today's."""
    if not step.settings.as_of:
        return trials.run.environments.prepare(step)
    today = {"baseline": step.candidate, "settings": step.settings.model_copy(update={"as_of": None})}
    return trials.sides | {"candidate": trials.run.environments.prepare(step.model_copy(update=today))["candidate"]}


def _measured(newest: Newest, release: Upgrade, trials: FixTrials) -> Newest:
    # The resolver takes the newest that fits the Python and the other requirements.
    spec = with_requirement(trials.step.candidate.spec, release.package, f">{release.new}")
    candidate = Side(spec, f"the newest {release.package}", trials.step.candidate.params)
    step = trials.step.model_copy(update={"candidate": candidate})
    try:
        sides = _prepared(step, trials)
    except (SideError, KitError):
        sides = {}
    if not sides or set(sides["candidate"].record.overridden) - set(trials.sides["candidate"].record.overridden):
        return newest.model_copy(update={"reason": "No later release fits this Python and the other requirements."})
    version = sides["candidate"].record.packages[newest.package]
    newest = newest.model_copy(update={"version": version, "is_last": version == newest.version})
    trials.renew(max(MIN_SECONDS, MAX_STARTS * trials.start_seconds))
    outcome = trials.try_fix(verifying(step, trials.bad), sides, Rigour.STATUS)
    if outcome.invalid:
        return newest.model_copy(update={"reason": f"{outcome.invalid[0].upper()}{outcome.invalid[1:]}"})
    fix = outcome.comparison
    figures = fix.metrics[trials.bad.metric].model_dump(include={"ratio", "low", "high"})
    figures |= {"worse_in": other_regressions(fix, trials.bad), "alerts": fix.alerts}
    return newest.model_copy(update={"status": outcome.status, "outputs": fix.outputs, **figures})
