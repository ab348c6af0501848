"""What an environment file asks for, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

# Gives a file's text, from the disk or from a revision.
Read = Callable[[Path], str]


@dataclass
class Listing:
    requirements: list[Requirement] = field(default_factory=list)
    # The releases of packages that are installed only if something asks for them, such as a lock's extras.
    optional: list[Requirement] = field(default_factory=list)
    # Conda's packages, each as typed, with what it would be on PyPI.
    conda: dict[str, Requirement] = field(default_factory=dict)
    # Projects and archives on the disk as typed, and URLs that come with no name.
    paths: list[str] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    # The versions of Python that it allows, as a specifier.
    python: str = ""
    # Each entry that no side can be given, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        parts = (self.requirements, self.optional, self.conda, self.paths, self.urls, self.left_out)
        return sum(map(len, parts))
