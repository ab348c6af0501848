"""Decide which files every side takes from the working tree, and say where each of the workload's came from."""

import contextlib
import os
from pathlib import Path

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.envs import checkouts
from kit.features.projects import choice, untracked
from kit.features.projects.versions import script_at, text_at, version_of
from kit.inputs import sides
from kit.inputs.attachments import as_typed
from kit.inputs.command_lines import named_files
from kit.inputs.sides import Checkout
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.model.workload import Workload

# The sides that are whole projects, by label.
Projects = dict[str, Checkout]


def with_origins(plan: Plan) -> Plan:
    steps: list[Step] = []
    notes = list(plan.notes)
    for step in plan.steps:
        alike = [other for other in plan.steps if other.workload == step.workload]
        projects = {label: checkout for other in alike for label, checkout in _projects(other).items()}
        if projects:
            labels = {side.label for other in alike for side in (other.baseline, other.candidate)}
            step, said = _settled(step, projects, alike[0].candidate.label, has_others=bool(labels - projects.keys()))
            notes += said
        steps.append(step)
    return plan.model_copy(update={"steps": steps, "notes": list(dict.fromkeys(notes))})


def _projects(step: Step) -> Projects:
    chosen = {side.label: choice.project_in(sides.parse(side.spec), step) for side in (step.baseline, step.candidate)}
    return {label: checkout for label, checkout in chosen.items() if checkout}


def _settled(step: Step, projects: Projects, shown: str, has_others: bool) -> tuple[Step, list[str]]:
    repositories = {label: Path(checkouts.repository_of(project.path) or "") for label, project in projects.items()}
    held = [_checked(path, list(repositories.values())) for path in step.settings.hold]
    notes = [f"Every side has the working tree's {listed(list(map(as_typed, held)), 8)}, as asked."] if held else []
    own: list[Path] = []
    for file in _files(step):
        inside = {label: p for label, p in projects.items() if file.is_relative_to(repositories[label]) and p.revision}
        if not inside or any(file.is_relative_to(path) for path in held):
            continue
        if lacking := [label for label, p in inside.items() if not checkouts.has(Checkout(file, p.revision))]:
            held.append(file)
            notes.append(f"Every side has the working tree's {as_typed(file)}, which is not in {listed(lacking)}.")
        else:
            own.append(file)
    names = f", with its own {listed(list(map(as_typed, own)), 8)}" if own else ""
    notes.insert(0, f"Each commit ran as a whole project{names}. Untracked files are the working tree's.")
    workload = step.workload
    if workload.path and Path(workload.path).resolve() in own and shown in projects:
        workload = _as_in(projects[shown], step)
        versions = {text_at(Path(workload.path or ""), project) for project in projects.values()}
        notes += [f"{workload.name} differs between the sides. The report shows that of {shown}."] * (len(versions) > 1)
        is_in_all = all(Path(workload.path or "").resolve().is_relative_to(top) for top in repositories.values())
        if workload.requirements and is_in_all and not has_others:
            # Each side reads them from its own version.
            workload = workload.model_copy(update={"requirements": ()})
            notes.append(f"Each side was also given what its own {workload.name} asks for.")
    if all(project.revision for project in projects.values()) and any(map(_has_changes, set(repositories.values()))):
        notes.append("Uncommitted changes were not measured. The side . would have them.")
    settings = step.settings.model_copy(update={"hold": tuple(map(as_typed, held))})
    return step.model_copy(update={"workload": workload, "settings": settings}), notes


def _checked(typed: str, repositories: list[Path]) -> Path:
    path = untracked.absolute(typed)
    if not any(repository in path.parents for repository in repositories):
        raise InputError(f"{format_option('hold')} takes a path inside {repositories[0]}, and {typed} is not one.")
    if not os.path.lexists(path):
        raise InputError(f"The working tree has no {typed} to hold.")
    return path


def _files(step: Step) -> list[Path]:
    """Return the workload's own file, and those that its arguments name."""
    workload = step.workload
    values = [value for case in step.cases for value in case.values() if isinstance(value, str)]
    named = named_files([*workload.words(), *values], choice.working_folder(step))
    return list(dict.fromkeys([*([Path(workload.path).resolve()] if workload.path else []), *named]))


def _as_in(project: Checkout, step: Step) -> Workload:
    """A version that cannot be read fails with its side, which names the cause."""
    with contextlib.suppress(InputError):
        return version_of(step.workload, script_at(Path(step.workload.path or ""), project), step.settings)
    return step.workload


def _has_changes(repository: Path) -> bool:
    return bool(checkouts.git(repository, "status", "--porcelain", "--untracked-files=no"))
