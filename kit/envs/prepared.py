"""A side that is ready to run, and the error of one that is not."""

from dataclasses import dataclass
from pathlib import Path

from kit.model.comparison import Failure, Which
from kit.model.result import Environment
from kit.model.side import Side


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


Sides = dict[Which, Prepared]


class SideError(Exception):
    """One side could not be installed or run. The comparison records it, and the run goes on."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.cause)
        self.failure = failure
