"""What follows a regression: its proof, a script for a slower operator, and a look at the newest release."""

import contextlib
import os
from collections.abc import Callable

from packaging.version import InvalidVersion, Version

from kit.base import progress
from kit.base.errors import KitError
from kit.diagnose.explaining import Diagnosis
from kit.envs import host
from kit.envs.preparing import Prepared, SideError, sources_of
from kit.envs.releases import ordinary, releases
from kit.inputs import sides
from kit.model.comparison import Comparison, Which
from kit.model.findings import Newest, OperatorScript, Proof
from kit.model.plan import Step
from kit.model.result import Result
from kit.model.side import Side
from kit.model.workload import Workload
from kit.runs import fixes
from kit.runs.experiments import Experiments
from kit.runs.proving import Prover
from kit.runs.store import CELL_VARIABLE

# The look at the newest release ends after about this many starts of the sides.
NEWEST_STARTS, NEWEST_SECONDS = 5, 30.0
OPERATOR_SECONDS = 40.0


def prove(bad: Comparison, diagnosis: Diagnosis, experiments: Experiments) -> None:
    prover = Prover(diagnosis.leads, experiments)
    try:
        leads = diagnosis.leads.in_order(
            diagnosis.functions, diagnosis.is_convincing, diagnosis.explanation.differences
        )
        bad.proof = prover.prove(leads) if leads else None
    except Exception as error:
        # The verdict stands without a proof, whatever went wrong with it.
        reason = f"The experiments failed. {str(error) or repr(error)}."
        bad.proof = Proof(status="not shown", reason=reason, attempts=prover.attempts)
    bad.suspects, bad.explanation = diagnosis.findings(without=prover.refuted)


def operator_script(bad: Comparison, diagnosis: Diagnosis, experiments: Experiments) -> None:
    """Offer the script only if it is itself slower on the bad side."""
    if not diagnosis.operator or (bad.proof and bad.proof.patch):
        return
    name, source = diagnosis.operator
    progress.status(f"Measuring {name} alone")
    workload = Workload(form="work", name="operator.py", source=source)
    settings = experiments.step.settings.model_copy(update={"once": False, "ranks": 1})
    step = experiments.step.model_copy(update={"workload": workload, "region": None, "settings": settings})
    step = step.model_copy(update={"figures": ("time",), "audit": "none"})
    experiments.renew(max(OPERATOR_SECONDS, 3 * experiments.start_seconds))
    found = experiments.measure(step, experiments.prepared, "verdict")
    if found.verdict == "regressed":
        figures = found.deciding.model_dump(include={"ratio", "low", "high"})
        bad.operator = OperatorScript(name=name, source=source, **figures)


def newest(
    result: Result, bad: Comparison, experiments: Experiments, prepared: Callable[[Step], dict[Which, Prepared]]
) -> Newest | None:
    """A run that has several candidates has its own plan for this question."""
    step, release = experiments.step, result.release_of(bad)
    candidates = {each.candidate.spec for each in result.plan.steps if each.role == "main"}
    is_alone = len(candidates) == 1 and not os.environ.get(CELL_VARIABLE)
    if release is None or not is_alone or step.settings.as_of:
        return None
    try:
        offered = ordinary(releases(release.package, sources_of(step)))
    except KitError as error:
        return Newest(package=release.package, version="", reason=str(error))
    with contextlib.suppress(KitError, SideError, InvalidVersion, IndexError):
        version = offered[-1]
        found = Newest(package=release.package, version=str(version))
        if Version(release.new) < Version(release.old):
            return None
        if version <= Version(release.new):
            return found.model_copy(update={"status": "not fixed", "version": release.new, "ratio": bad.ratio})
        if release.package in host.TORCH:
            return found.model_copy(update={"reason": "It is too large to fetch unasked."})
        step = step.model_copy(update={"candidate": _after(step.candidate, release.package, release.new)})
        return _measured(found, step, experiments, prepared)
    return None


def _after(side: Side, package: str, version: str) -> Side:
    """The resolver takes the newest that fits the Python and the other requirements."""
    return Side(sides.with_requirement(side.spec, package, f">{version}"), f"the newest {package}", side.params)


def _measured(
    found: Newest, step: Step, experiments: Experiments, prepared: Callable[[Step], dict[Which, Prepared]]
) -> Newest:
    try:
        both = prepared(step)
    except (SideError, KitError):
        both = {}
    if not both or set(both["candidate"].record.overridden) - set(experiments.prepared["candidate"].record.overridden):
        return found.model_copy(update={"reason": "No later release fits this Python and the other requirements."})
    measured = both["candidate"].record.packages[found.package]
    found = found.model_copy(update={"version": measured, "is_last": measured == found.version})
    experiments.renew(max(NEWEST_SECONDS, NEWEST_STARTS * experiments.start_seconds))
    outcome = experiments.outcome(experiments.measure(fixes.verifying(step, experiments.bad), both, "settle"))
    if outcome.void:
        return found.model_copy(update={"reason": f"{outcome.void[0].upper()}{outcome.void[1:]}"})
    newer, bad = outcome.comparison, experiments.bad
    figures = newer.metrics[bad.metric].model_dump(include={"ratio", "low", "high"})
    figures |= {"worse_in": fixes.other_regressions(newer, bad), "alerts": newer.alerts}
    return found.model_copy(update={"status": outcome.status, "outputs": newer.outputs, **figures})
