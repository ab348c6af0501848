"""What a side asks for: its own words, and what a reader has found in a file that it names."""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from packaging.requirements import Requirement

from kit.base.errors import InputError
from kit.envs.indexes import Indexes
from kit.envs.prepared import Prepared
from kit.inputs.sides import Checkout, Words, exact_version


class Lock(Protocol):
    """A lock file that installs its own releases. Its `str` identifies its contents."""

    def install(self, names: Collection[str], environment: Path, sources: Indexes) -> None: ...


class Source(Protocol):
    """A package that a side imports from its source. Only what it requires is installed, so commits can share that."""

    package: str

    def add_to(self, side: Prepared, which: str, held: contextlib.ExitStack) -> Prepared: ...


@dataclass
class SideContents:
    """A side's words, with the part of it that comes from a file."""

    words: Words
    sources: Indexes
    file: str = ""
    requirements: list[Requirement] = field(default_factory=list)
    # The locked releases of packages that are installed only if something needs them.
    optional: list[Requirement] = field(default_factory=list)
    lock: Lock | None = None
    choices: list[str] = field(default_factory=list)
    # Each entry as typed, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)
    # Those of them that pip itself would have to install, each with the error that says so.
    missing: dict[str, Callable[[], str]] = field(default_factory=dict)

    # The projects among the side's checkouts that need not be buildable.
    applications: list[Checkout] = field(default_factory=list)
    source: Source | None = None
    # In place of the requirements that every side gets, if this side has its own version of the script.
    shared: list[Requirement] | None = None

    @property
    def ambiguous(self) -> set[str]:
        """The optional packages that are locked at several releases."""
        return {name for name, times in Counter(r.name for r in self.optional if exact_version(r)).items() if times > 1}

    def check_against(self, rival: "SideContents") -> None:
        """What both sides lack cannot tell them apart. What only one lacks may be the very change."""
        for entry, error in self.missing.items():
            if entry not in rival.missing:
                raise InputError(error())
