"""Where packages come from: the indexes that the user's pip and uv would use."""

import configparser
import dataclasses
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import lazy_loader
import platformdirs
import tomli_w
from packaging.requirements import Requirement

from kit.base.credentials import PUBLIC_FILES
from kit.base.errors import InputError
from kit.envs import uv_settings
from kit.envs.uv_settings import Table
from kit.inputs.sides import name_of
from kit.model.frontend import format_option
from kit.model.settings import Settings

# A run whose environments are ready asks no index, and need not wait for this import.
pypi_simple = lazy_loader.load("pypi_simple")


@dataclass(frozen=True)
class Indexes:
    default: str | None = None
    # By pip's rule, each of these adds its releases to the others'.
    indexes: tuple[str, ...] = ()
    # By uv's rule, the first index that has a package is its only source. With any of these, that holds for all.
    exclusive: tuple[str, ...] = ()
    # The packages that are looked for on one index only.
    homes: dict[str, str] = field(default_factory=dict)
    # The name of each index that has one, by which its credentials are found.
    names: dict[str, str] = field(default_factory=dict)
    links: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    offline: bool = False
    as_of: str | None = None
    # The packages that `as_of` does not apply to.
    undated: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, project: Table | None = None) -> "Indexes":
        """`project` holds the uv settings of a lock's own project."""
        if settings.wheelhouse:
            folder = Path(settings.wheelhouse).expanduser().absolute()
            if not folder.is_dir():
                raise InputError(f"The wheelhouse {settings.wheelhouse} is not a folder.")
            if settings.index or settings.as_of:
                raise InputError(
                    f"A wheelhouse is the only source. Leave out {format_option('index')} and {format_option('as_of')}."
                )
            return cls(links=(str(folder),), offline=True)
        pip, uv = pip_options(), uv_settings.Sources(project)
        indexes = [*(uv.further if uv.merges_indexes else []), *pip.get("extra-index-url", "").split()]
        links = [*uv.links, *pip.get("find-links", "").split()]
        if settings.as_of:
            # Folders have no upload times to go by.
            indexes, links = [url for url in indexes if not url.startswith("file:")], []
        return cls(
            default=uv.default or pip.get("index-url"),
            indexes=(*([settings.index] if settings.index else []), *indexes),
            exclusive=() if uv.merges_indexes else tuple(uv.further),
            homes=uv.homes,
            names=uv.names,
            links=tuple(link for link in links if "://" in link or os.path.isdir(link)),
            trusted=(*uv.trusted, *pip.get("trusted-host", "").split()),
            offline=uv.no_index or pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
            as_of=f"{settings.as_of}T23:59:59Z" if settings.as_of else None,
        )

    def adding(
        self, default: str | None, further: list[str], links: list[str], homes: dict[str, str], offline: bool
    ) -> "Indexes":
        """Add an environment file's sources. Its public index stands for the user's mirror."""
        homes = {name: self._own_form(home) for name, home in homes.items()}
        flat = [home for name, home in homes.items() if os.path.isdir(home) and not os.path.isdir(f"{home}/{name}")]
        links = [link for link in (*links, *flat) if "://" in link or os.path.isdir(link)]
        return dataclasses.replace(
            self,
            default=default if default and not is_public(default) else self.default,
            indexes=(*self.indexes, *(url for url in dict.fromkeys(further) if not is_public(url))),
            homes={name: home for name, home in (self.homes | homes).items() if home},
            links=tuple(dict.fromkeys((*self.links, *(() if self.as_of else links)))),
            offline=self.offline or offline,
        )

    def _own_form(self, home: str) -> str:
        """Return the index as the user has it, with its credentials, or nothing for the default one."""

        def place(url: str) -> str:
            return re.sub(r"//[^/]*@", "//", url).rstrip("/")

        index = next((url for url in (*self.names, *self.in_order()) if place(url) == place(home)), home)
        # `pip lock` names a file and not its index.
        return "" if is_public(index) or index == self.default or PUBLIC_FILES.search(index) else index

    def in_order(self) -> list[str]:
        """By uv's rule pip's local folders come last, since the one release that they hold would hide the others."""
        local = [url for url in self.indexes if url.startswith("file:") and self.exclusive]
        remote = [url for url in self.indexes if url not in local]
        return [*self.exclusive, *remote, self.default or pypi_simple.PYPI_SIMPLE_ENDPOINT, *local]

    def arguments(self) -> list[str]:
        arguments = [f"--find-links={link}" for link in self.links]
        arguments += [f"--allow-insecure-host={host}" for host in self.trusted]
        if self.offline:
            return [*arguments, "--no-index"]
        *further, last = (f"{self.names[url]}={url}" if url in self.names else url for url in self.in_order())
        arguments += [*(f"--index={index}" for index in further), f"--default-index={last}"]
        if self.as_of:
            arguments.append(f"--exclude-newer={self.as_of}")
            arguments += [f"--exclude-newer-package={name}=false" for name in self.undated]
        return [*arguments, f"--index-strategy={'first-index' if self.exclusive else 'unsafe-best-match'}"]

    def home_tables(self) -> dict[str, Table]:
        """Describe each home as uv's settings would."""
        return {
            url: {"name": self.names.get(url, f"home-{number}"), "url": url, "explicit": True}
            | ({"format": "flat"} if self.is_flat(url) else {})
            for number, url in enumerate(dict.fromkeys(self.homes.values()))
        }

    def is_flat(self, url: str) -> bool:
        return url in self.links or url.endswith(".html")

    def requirement_files(self, lines: Sequence[str], folder: Path, held: Sequence[str] = ()) -> list[Path]:
        """Write requirements for uv. Only a project can tie one to its home, which the `held` packages do not need."""
        names = {line: name_of(Requirement(line)) for line in lines if "://" not in line and not self.offline}
        tied = {line: name for line, name in names.items() if name in self.homes and name not in held}
        (folder / "in").write_text("".join(f"{line}\n" for line in lines if line not in tied), encoding="utf-8")
        if not tied:
            return [folder / "in"]
        tables = self.home_tables()
        sources = {name: {"index": tables[self.homes[name]]["name"]} for name in tied.values()}
        project = {"name": "the-side", "version": "0", "dependencies": list(tied)}
        described = {"project": project, "tool": {"uv": {"sources": sources, "index": list(tables.values())}}}
        (folder / "pyproject.toml").write_text(tomli_w.dumps(described), encoding="utf-8")
        return [folder / "in", folder / "pyproject.toml"]

    def local_files(self) -> list[tuple[str, int, int]]:
        """List the folders' files, since a rebuilt wheel keeps its name."""
        files = [path for link in self.links if os.path.isdir(link) for path in sorted(Path(link).iterdir())]
        return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]


def is_public(index: str) -> bool:
    """Say whether it is the index that a user's mirror stands in for."""
    return bool(index.rstrip("/") == pypi_simple.PYPI_SIMPLE_ENDPOINT.rstrip("/"))


def pip_options() -> dict[str, str]:
    shared = [Path(top) / "pip" for top in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    own = [Path.home() / ".pip", Path.home() / ".config/pip", platformdirs.user_config_path("pip")]
    files = [str(folder / "pip.conf") for folder in (*shared, Path("/etc"), *own, Path(sys.prefix))]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if chosen == os.devnull else [*files, chosen])
    except configparser.Error as error:
        raise InputError(f"Cannot read pip's configuration: {error}") from None
    options = {
        name.replace("_", "-"): value
        for section in ("global", "install")
        if parser.has_section(section)
        for name, value in parser.items(section)
    }
    variables = {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return options | {name.lower().replace("_", "-"): value for name, value in variables.items()}
