"""Tell an environment file's kind by what it holds, and read it."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from packaging.specifiers import SpecifierSet

from kit.base.errors import InputError
from kit.features.lockfiles import conda, poetry
from kit.features.lockfiles.lines import LineReader
from kit.features.lockfiles.listing import Listing, Read
from kit.inputs import located_yaml

MAX_BYTES = 16 << 20
MAX_PACKAGES = 5000
KINDS = (
    "Give requirements, the output of pip freeze, pip list or conda list, "
    "uv.lock, pylock.toml, poetry.lock or environment.yml."
)
_TOML = re.compile(r"^\s*(\[\[packages?\]\]|\[(project|metadata|tool\.[\w.]+)\]|lock-version\s*=)", re.MULTILINE)
_YAML = re.compile(r"^\s*(name|channels|dependencies|variables|version):(\s|$)", re.MULTILINE)


def read_listing(path: Path, read: Read) -> Listing:
    text = read(path)
    with naming_damage(path):
        listing = _of_its_kind(text, path, LineReader(read))
        SpecifierSet(listing.python)
        if listing.size > MAX_PACKAGES:
            raise InputError(f"{path} lists more than the limit of {MAX_PACKAGES:,} packages.")
    return listing


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """Turn the errors of reading a malformed file into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except (tomllib.TOMLDecodeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: an entry has no {error}.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {str(error).splitlines()[0]}.") from None


def _of_its_kind(text: str, path: Path, reader: LineReader) -> Listing:
    if _TOML.search(text):
        return _from_toml(text, path)
    if re.match(r"\s*(\{|\[\s*[{\]])", text):
        return _from_json(text, path, reader)
    if _YAML.search(text):
        return _from_yaml(text, path, reader)
    return reader.file(path, text)


def _from_toml(text: str, path: Path) -> Listing:
    lock = tomllib.loads(text)
    if "python-versions" in lock.get("metadata", {}):
        return poetry.from_poetry(lock, path)
    if "lock-version" in lock or ("version" in lock and "requires-python" in lock):
        return Listing(python=lock.get("requires-python", ""), lock=lock)
    if "project" in lock or "tool" in lock:
        raise InputError(f"{path} describes a project. Give its folder, or its lock file.")
    raise InputError(f"{path} is cut short, or is not a lock file that the kit reads. {KINDS}")


def _from_json(text: str, path: Path, reader: LineReader) -> Listing:
    """Both `pip list` and `conda list` can print JSON."""
    printed = json.loads(text)
    rows = printed.get("packages") if isinstance(printed, dict) else printed
    if not isinstance(rows, list):
        raise InputError(f"{path} is not a list of packages. {KINDS}")
    for row in rows:
        rest = row.get("build_string") or row.get("editable_project_location", "")
        try:
            reader.row(row["name"].strip(), row["version"].strip(), rest, is_conda="build_string" in row)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return reader.listing


def _from_yaml(text: str, path: Path, reader: LineReader) -> Listing:
    entries = located_yaml.parse(text, str(path)).entries("an environment")
    if "dependencies" not in entries:
        raise InputError(f"{path} has no `dependencies:`. {KINDS}")
    if "variables" in entries:
        named = entries["variables"][1].entries("variables")
        reader.listing.variables = {name: node.text(name) for name, (_, node) in named.items()}
    for item in entries["dependencies"][1].items():
        sections = item.section("an entry of dependencies", ["pip"]) if item.pairs() else {}
        for node in sections["pip"].items() if sections else [item]:
            typed = node.text("a package")
            try:
                if sections:
                    reader.line(typed, path)
                else:
                    conda.add_spec(reader.listing, typed)
            except InputError as error:
                raise node.error(str(error)) from None
    return reader.listing
