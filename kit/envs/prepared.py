"""A side that is ready to run, and the error of one that is not."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kit.model.comparison import Failure, Which
from kit.model.plan import Step
from kit.model.result import Environment
from kit.model.side import Side
from kit.model.workload import Workload


class Project(Protocol):
    """A side's own copy of a repository. On that side, a path inside the user's `repository` means that in `root`."""

    repository: Path
    root: Path

    @property
    def import_path(self) -> list[Path]:
        """The folders that its packages are imported from."""

    def with_own_paths(self, text: str) -> str:
        """Return the text with the copy's paths in place of the repository's."""

    def workload(self, step: Step) -> Workload:
        """Return the step's workload as this copy has it."""

    def is_packaged(self, file: Path) -> bool:
        """Say whether a file of the copy is part of the package that the project builds."""

    def changed_files(self, other: "Project") -> list[str]:
        """Return the files that both have, with different contents. Names start at the root."""

    def altered(self, files: Mapping[str, str], folder: Path) -> "Project":
        """Return another copy, in `folder`, with these new contents."""


@dataclass(frozen=True)
class Prepared:
    side: Side
    key: str
    python: Path
    record: Environment
    variables: dict[str, str]
    # Each top-level module of a package that matters, with that package's name and folder.
    modules: dict[str, tuple[str, Path]]
    search_path: list[str]
    is_new: bool = False
    project: Project | None = None


Sides = dict[Which, Prepared]


class SideError(Exception):
    """One side could not be installed or run. The comparison records it, and the run goes on."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure
