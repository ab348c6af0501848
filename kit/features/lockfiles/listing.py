"""What an environment file asks for, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

# Gives a file's text, from the disk or from a revision.
Read = Callable[[Path], str]
Table = dict[str, Any]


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
    # As pip's options: the index in place of the default one, further ones, and whether there is none.
    index: str | None = None
    indexes: list[str] = field(default_factory=list)
    no_index: bool = False
    # The packages that come from one index only.
    homes: dict[str, str] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    # The versions of Python that it allows, as a specifier.
    python: str = ""
    is_free_threaded: bool = False
    variables: dict[str, str] = field(default_factory=dict)
    # A `uv.lock` or `pylock.toml`, which is for uv to read.
    lock: Table | None = None
    # The name of the lock's own project, if that is a package.
    project: str = ""
    # Each entry that no side can be given, with the reason.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        parts = (self.requirements, self.optional, self.conda, self.paths, self.urls, self.left_out)
        locked = (self.lock or {}).get("packages") or (self.lock or {}).get("package", ())
        return sum(map(len, (*parts, locked)))


def url_requirement(name: str, source: Table, commit: str | None) -> str:
    url = f"git+{source['url']}@{commit}" if commit else source["url"]
    return f"{name} @ {url}" + (f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else "")
