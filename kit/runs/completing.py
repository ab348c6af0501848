"""Give a step's sides what its workload needs, and an earlier day's packages if today's break it."""

from collections.abc import Callable

from kit.base.figures import listed
from kit.bench.advice import release_day
from kit.envs import needs
from kit.envs.preparing import Prepared
from kit.inputs import sides
from kit.model.comparison import Failure, Which
from kit.model.plan import Step
from kit.model.settings import Settings

Sides = dict[Which, Prepared]


def with_requirements(step: Step, prepared: Callable[[Step], Sides]) -> tuple[Step, list[str]]:
    """Return the step with all that its workload imports, and notes on what was added."""
    words = [sides.parse(side.spec) for side in (step.baseline, step.candidate)]
    if not all(each.installs for each in words):
        return step, []
    notes = []
    if declared := needs.declared(step):
        step = _adding(step, declared)
        notes.append(f"The sides were also given what the script itself asks for: {listed(declared, 12)}.")
    # A side that names the package lacks the module for a reason of its own.
    named = {name for side in prepared(step).values() for name in side.record.named}
    lacking = needs.packages_of(needs.missing(step.workload, prepared(step).values()))
    if packages := sorted(set(lacking.values()) - named):
        step = _adding(step, packages)
        notes.append(f"The sides were also given {listed(packages, 12)}, which the workload imports.")
    return step, notes


def _adding(step: Step, requirements: list[str]) -> Step:
    # A requirement with a marker has spaces, and must stay one word of a side.
    quoted = [repr(line) if " " in line else line for line in requirements]
    return _with(step, requirements=(*step.settings.requirements, *quoted))


def _with(step: Step, **changes: object) -> Step:
    return step.model_copy(update={"settings": Settings.model_validate(step.settings.model_dump() | changes)})


def day_to_try(failure: Failure | None, step: Step, prepared: Sides) -> str | None:
    """Return the day of the newer side's release, if later dependencies could explain this failure."""
    if failure is None or failure.phase in (None, "later call", "profile") or failure.lacks:
        return None
    is_import = failure.missing_module in needs.third_party(step.workload)
    return None if is_import or step.settings.index else release_day(failure, step, prepared)


def dated(step: Step, day: str, prepared: Sides) -> Step:
    """The host's torch stays, since an old one may be gigabytes to fetch."""
    kept = {name for side in prepared.values() for name in side.record.borrowed if name.startswith("torch")}
    return _with(step, as_of=day, borrow=tuple(sorted({*step.settings.borrow, *kept})))
