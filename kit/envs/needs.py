"""Find at once all that a workload imports and its sides lack."""

import importlib.metadata
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.envs.prepared import Prepared
from kit.envs.preparing import shared_words
from kit.inputs import sides
from kit.inputs.imports import needed_modules
from kit.inputs.sides import name_of
from kit.model.plan import Step
from kit.model.workload import Workload


def third_party(workload: Workload) -> list[str]:
    # A suite may import its project's source, where the sides install none.
    beside = {name.removesuffix(".py") for name in os.listdir(workload.root)} if workload.root else set()
    return sorted(needed_modules(workload) - sys.stdlib_module_names - workload.local_modules() - beside - {"__main__"})


def missing(workload: Workload, prepared: Iterable[Prepared], also: Iterable[str] = ()) -> list[str]:
    """Only a side that the kit has built is known to have nothing but its packages."""
    built = [side for side in prepared if side.record.kind == "built" and "PYTHONPATH" not in side.variables]
    present = [{name.partition(".")[0] for folder in _folders(side) for name in os.listdir(folder)} for side in built]
    wanted = sorted({*third_party(workload), *also})
    return [module for module in wanted if any(module not in names for names in present)]


def _folders(side: Prepared) -> list[str | Path]:
    return [*side.search_path, *(side.project.import_path if side.project else ())]


def packages_of(modules: Iterable[str]) -> dict[str, str]:
    """An import name is not a package name, so only the host's metadata is believed, and only if it names one."""
    wanted = list(modules)
    owners = importlib.metadata.packages_distributions() if wanted else {}
    choices = {module: {canonicalize_name(name) for name in owners.get(module, [])} for module in wanted}
    known = {module: names.pop() for module, names in choices.items() if len(names) == 1 and module != "kit"}
    return {module: package for module, package in known.items() if not is_from_folder(package)}


def is_from_folder(package: str) -> bool:
    """Say whether the host has it from a folder. It is then the user's own, and an index's namesake is a stranger's."""
    return "dir_info" in json.loads(importlib.metadata.distribution(package).read_text("direct_url.json") or "{}")


def declared(step: Step) -> list[str]:
    """Return what the workload's header asks for, as far as the user has not said otherwise."""
    given = {name_of(requirement) for requirement in shared_words(step).requirements}
    own = [
        requirement for side in (step.baseline, step.candidate) for requirement in sides.parse(side.spec).requirements
    ]

    def is_given(wanted: Requirement) -> bool:
        same = [
            requirement
            for requirement in own
            if name_of(requirement) == name_of(wanted) and wanted.extras <= requirement.extras
        ]
        return name_of(wanted) in given or len(same) > 1

    return [line for line in step.workload.requirements if not is_given(Requirement(line))]
