"""Which of a side's checkouts is a whole project, and not just a package to install."""

import dataclasses
from pathlib import Path

from kit.engine.workers.folders import chosen_folder
from kit.envs import checkouts
from kit.inputs import sides
from kit.inputs.sides import Checkout, Words
from kit.model.plan import Step

PACKAGE_FILES = ("pyproject.toml", "setup.py")
REQUIREMENTS = "requirements.txt"


def project_in(words: Words, step: Step) -> Checkout | None:
    """Return the checkout that the run takes place in, that both sides are versions of, or that is no package.

    A suite's benchmarks are always the working tree's, as under asv, so there a checkout is only installed.
    """
    for checkout in words.checkouts:
        if checkout.revision is not None:
            checkouts.commit_of(checkout)
        if step.workload.form == "suite" or (repository := checkouts.repository_of(checkout.path)) is None:
            continue
        is_inside = any(place.is_relative_to(repository) for place in places_of(step))
        is_on_both = all(repository in _repositories(side.spec) for side in (step.baseline, step.candidate))
        if is_inside or is_on_both or not any(has(checkout, name) for name in PACKAGE_FILES):
            return checkout
    return None


def places_of(step: Step) -> list[Path]:
    """Return the folder that the run starts in, and the workload's file if it has one."""
    return [working_folder(step), *([Path(step.workload.path).resolve()] if step.workload.path else [])]


def working_folder(step: Step) -> Path:
    return chosen_folder(step.settings) or Path.cwd()


def has(checkout: Checkout, name: str) -> bool:
    return checkouts.has(Checkout(checkout.path / name, checkout.revision))


def with_its_declarations(checkout: Checkout, repository: Path) -> Checkout:
    """Go up to the nearest folder that declares a package or its requirements, or else to the repository's root."""
    typed = checkout.path.resolve()
    folders = (dataclasses.replace(checkout, path=folder) for folder in (typed, *typed.parents))
    return next(
        folder
        for folder in folders
        if folder.path == repository or any(has(folder, name) for name in (*PACKAGE_FILES, REQUIREMENTS))
    )


def _repositories(spec: str) -> list[Path | None]:
    return [checkouts.repository_of(checkout.path) for checkout in sides.parse(spec).checkouts]
