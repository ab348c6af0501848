"""Run uv against the same indexes that the user's pip would use."""

import configparser
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from kit.base import commands
from kit.base.errors import InputError, RunError
from kit.envs import uv_settings
from kit.model.front import spell
from kit.model.settings import Settings

COLOUR_VARIABLES = ("FORCE_COLOR", "CLICOLOR_FORCE", "CLICOLOR")


class InstallError(RunError):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass(frozen=True)
class Indexes:
    """Where packages come from."""

    default: str | None = None
    indexes: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    offline: bool = False
    as_of: str | None = None
    # The packages that `as_of` does not apply to.
    undated: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Indexes":
        if settings.wheelhouse:
            folder = Path(settings.wheelhouse).expanduser().absolute()
            if not folder.is_dir():
                raise InputError(f"The wheelhouse {settings.wheelhouse} is not a folder.")
            if settings.index or settings.as_of:
                raise InputError(f"A wheelhouse is the only source. Leave out {spell('index')} and {spell('as_of')}.")
            return cls(links=(str(folder),), offline=True)
        pip = _pip_options()
        indexes = [*uv_settings.indexes(default=False), *pip.get("extra-index-url", "").split()]
        links = [*uv_settings.links(), *pip.get("find-links", "").split()]
        no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
        if settings.as_of:
            # Folders have no upload times to go by.
            indexes, links = [url for url in indexes if not url.startswith("file:")], []
        return cls(
            default=next(iter(uv_settings.indexes(default=True)), pip.get("index-url")),
            indexes=(*([settings.index] if settings.index else []), *indexes),
            links=tuple(link for link in links if "://" in link or os.path.isdir(link)),
            trusted=(*uv_settings.listed("allow-insecure-host"), *pip.get("trusted-host", "").split()),
            offline=no_index or any(table.get("no-index") for table in uv_settings.tables()),
            as_of=f"{settings.as_of}T23:59:59Z" if settings.as_of else None,
        )

    def arguments(self) -> list[str]:
        arguments = [f"--find-links={link}" for link in self.links]
        arguments += [f"--allow-insecure-host={host}" for host in self.trusted]
        if self.offline:
            return [*arguments, "--no-index"]
        if self.default:
            arguments.append(f"--default-index={_named(self.default)}")
        arguments += [f"--index={_named(url)}" for url in self.indexes]
        if self.as_of:
            arguments.append(f"--exclude-newer={self.as_of}")
            arguments += [f"--exclude-newer-package={name}=false" for name in self.undated]
        # As pip does: a further index adds releases, and hides none.
        return [*arguments, "--index-strategy=unsafe-best-match"]

    def local_files(self) -> list[tuple[str, int, int]]:
        """List the folders' files, since a rebuilt wheel keeps its name."""
        files = [path for link in self.links if os.path.isdir(link) for path in sorted(Path(link).iterdir())]
        return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files if path.is_file()]


def _pip_options() -> dict[str, str]:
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


def certificate() -> str | None:
    return _pip_options().get("cert")


def _named(url: str) -> str:
    name = (uv_settings.indexes(default=True) | uv_settings.indexes(default=False)).get(url)
    return f"{name}={url}" if name else url


def run(arguments: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    """Run uv, and raise its own explanation if it fails."""
    variables = {name: value for name, value in uv_settings.variables().items() if name not in COLOUR_VARIABLES}
    if bundle := certificate():
        variables.setdefault("SSL_CERT_FILE", bundle)
    done = commands.run([find_uv_bin(), "--color=never", "--no-progress", *map(str, arguments)], variables)
    if done.returncode:
        raise InstallError(_reason(done.stderr), done.stderr[-8000:])
    return done


def _reason(log: str) -> str:
    start = re.search(r"^\s*(error:|×)", log, re.MULTILINE)
    text = re.split(r"\n\s*\n|hint:", log[start.end() if start else 0 :])[0]
    return re.sub(r"(\s|[╰├│─▶]|cause:)+", " ", re.sub(r"\n\s*(cause:|[╰├]─▶)", ": ", text)).strip()[:600]
