"""Infer the requirements of a step from what its workload declares and imports."""

import shlex
from typing import Any

from kit.base.figures import listed
from kit.envs import needs
from kit.inputs import sides
from kit.model.plan import Step
from kit.model.settings import Settings
from kit.pipeline.environments import Environments


def is_built(step: Step) -> bool:
    return all(sides.parse(side.spec).installs for side in (step.baseline, step.candidate))


def inferred(step: Step, environments: Environments) -> tuple[Step, list[str]]:
    """Return the step with all that its workload imports, and notes on what was added."""
    if not is_built(step):
        return step, []
    notes = []
    if declared := needs.declared(step):
        step = adding(step, declared)
        kind = "suite" if step.workload.form == "suite" else "script"
        notes.append(f"The sides were also given what the {kind} itself asks for: {listed(declared, 12)}.")
    # A side that names the package lacks the module for a reason of its own.
    named = {name for side in environments.prepare(step).values() for name in side.record.named}
    lacking = needs.packages_of(needs.missing(step.workload, environments.prepare(step).values()))
    if packages := sorted(set(lacking.values()) - named):
        step = adding(step, packages)
        notes.append(f"The sides were also given {listed(packages, 12)}, which the workload imports.")
    return step, notes


def adding(step: Step, requirements: list[str], **changes: Any) -> Step:
    # A requirement with a marker has spaces, and must stay one word of a side.
    changes["requirements"] = (*step.settings.requirements, *(shlex.quote(r) if " " in r else r for r in requirements))
    return step.model_copy(update={"settings": Settings.model_validate(step.settings.model_dump() | changes)})
