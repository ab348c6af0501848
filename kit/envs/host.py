"""Borrow the host's packages: describe them to the resolver, then link their files.

A borrowed package comes with what it requires, but a dependency whose host version breaks a requirement, such as
`numpy<2`, is installed instead.

Nothing else of the host reaches a side, since its optional packages can break old releases.
"""

import functools
import importlib.metadata
import sys
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from kit.base import places
from kit.base.digests import digest
from kit.inputs.sides import name_of

TORCH = ("torch", "torchvision", "torchaudio")
Distribution = importlib.metadata.Distribution


def distributions(paths: list[str] | None = None) -> dict[str, Distribution]:
    """Find what is installed now, since a kernel can outlive a `pip install`."""
    by_name: dict[str, Distribution] = {}
    for dist in importlib.metadata.distributions(path=sys.path if paths is None else paths):
        by_name.setdefault(canonicalize_name(_folder(dist).stem.partition("-")[0]), dist)
    return by_name


def _folder(dist: Distribution) -> Path:
    return Path(str(getattr(dist, "_path", "")))


def version(dist: Distribution) -> str:
    # The folder's name is a hundred times quicker to read than the metadata.
    folder = _folder(dist)
    text = folder.stem.partition("-")[2] if folder.suffix == ".dist-info" else dist.version
    try:
        return str(Version(text))
    except (InvalidVersion, TypeError):
        return str(dist.version)


def fingerprint(dist: Distribution) -> str:
    """Change whenever the package is reinstalled, even at the same version."""
    folder = _folder(dist)
    return f"{folder}:{folder.stat().st_mtime_ns}"


@functools.cache
def _declared(_: str, folder: Path) -> list[Requirement]:
    declared = []
    for line in Distribution.at(folder).requires or []:
        try:
            declared.append(Requirement(line))
        except InvalidRequirement:
            continue
    return declared


def requires(dist: Distribution, extras: Iterable[str] = ()) -> list[Requirement]:
    choices = [{"extra": extra} for extra in ("", *extras)]
    declared = _declared(fingerprint(dist), _folder(dist))
    return [r for r in declared if r.marker is None or any(map(r.marker.evaluate, choices))]


def closure(names: Iterable[str], installed: dict[str, Distribution]) -> set[str]:
    """Return these packages and all that they require, as far as the host has them."""
    seen: set[tuple[str, frozenset[str]]] = set()
    waiting: list[tuple[str, frozenset[str]]] = [(name, frozenset()) for name in names]
    while waiting:
        name, extras = item = waiting.pop()
        if item not in seen and name in installed:
            seen.add(item)
            waiting += [(name_of(r), frozenset(r.extras)) for r in requires(installed[name], extras)]
    return {name for name, _ in seen}


def write_stubs(
    names: Iterable[str], installed: dict[str, Distribution], coming: Sequence[str] = ()
) -> dict[str, Path]:
    """Write wheels that hold only metadata, so that uv can resolve against builds that no index has.

    What they require of the `coming` packages counts, though those are not installed.
    """
    chosen = {name: installed[name] for name in sorted(names)}
    folder = places.cache_folder("stubs") / digest([fingerprint(dist) for dist in chosen.values()], *coming)
    return {
        name: write_stub(folder, name, version(dist), _metadata(dist, installed, coming))
        for name, dist in chosen.items()
    }


def write_stub(folder: Path, name: str, release: str, metadata: Iterable[str]) -> Path:
    """Return a wheel that holds only these lines of metadata. They are not read if the folder has it already."""
    stem = f"{name.replace('-', '_')}-{release}"
    stub = folder / f"{stem}-py3-none-any.whl"
    if not stub.exists():
        folder.mkdir(exist_ok=True)
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {release}", *metadata]
        draft = folder.parent / f"{stem}.{uuid.uuid4().hex}"
        with zipfile.ZipFile(draft, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        draft.replace(stub)
    return stub


def _metadata(dist: Distribution, installed: dict[str, Distribution], coming: Sequence[str]) -> Iterator[str]:
    yield from (f"Provides-Extra: {extra}" for extra in dist.metadata.get_all("Provides-Extra") or [])
    # Conda and vendor builds declare things that they do not have. The host works, so it is believed.
    for requirement in _declared(fingerprint(dist), _folder(dist)):
        present = installed.get(name_of(requirement))
        marker = f" ; {requirement.marker}" if requirement.marker else ""
        if present and not fits(requirement, present):
            yield f"Requires-Dist: {requirement.name}{marker}"
        elif present or "extra" in marker or name_of(requirement) in coming:
            yield f"Requires-Dist: {requirement}"


def fits(requirement: Requirement, dist: Distribution) -> bool:
    return not requirement.url and requirement.specifier.contains(version(dist), prereleases=True)


def _files(dist: Distribution) -> list[tuple[str, ...]]:
    record = dist.read_text("RECORD")
    if record:
        names = [line.rsplit(",", 2)[0].strip('"') for line in record.splitlines()]
    else:
        tops = (dist.read_text("top_level.txt") or "").split()
        names = [path.name for top in tops for path in _folder(dist).parent.glob(f"{top}*") if path.stem == top]
    parts = [tuple(name.split("/")) for name in (*names, _folder(dist).name) if name]
    return [path for path in parts if path[0] not in ("..", "", "__pycache__")]


def top_modules(dist: Distribution) -> set[str]:
    modules = {path[0].partition(".")[0] for path in _files(dist) if path[-1].endswith((".py", ".so"))}
    return {name for name in modules if name.isidentifier() and name not in ("tests", "test", "examples", "docs")}


def is_from_conda(name: str) -> bool:
    return (distributions()[name].read_text("INSTALLER") or "").strip() == "conda"


def owner(top: str, search_path: list[str]) -> str:
    """Return the package that a top-level module or folder of site-packages belongs to, if any does."""
    module = top.partition(".")[0]
    installed = distributions(search_path)
    likely = sorted(installed, key=lambda name: name != canonicalize_name(module))
    return next((name for name in likely if module and any(path[0] == top for path in _files(installed[name]))), "")


def link(dist: Distribution, site: Path) -> None:
    for origin, part in parts(dist):
        if not any((site / above).is_symlink() for above in part.parents[:-1]):
            _link(origin, site / part)


def _link(origin: Path, place: Path) -> None:
    if not (place.exists() or place.is_symlink()):
        place.parent.mkdir(parents=True, exist_ok=True)
        place.symlink_to(origin)
    elif origin.is_dir() and not place.is_symlink():
        # Another package has put files of its own there.
        for entry in origin.iterdir():
            _link(entry, place / entry.name)


def parts(dist: Distribution) -> list[tuple[Path, Path]]:
    """Return the largest files and folders that are this package's alone, each with its path within site-packages."""
    site = _folder(dist).parent
    return [(site / part, part) for part in _parts(Path(), _files(dist)) if (site / part).exists()]


def shared_libraries(dist: Distribution) -> list[tuple[Path, Path]]:
    """Return its compiled modules and the libraries that it bundles, each with its path within site-packages."""
    files = (Path(*parts) for parts in _files(dist))
    found = [(_folder(dist).parent / file, file) for file in files if {".so", ".dylib"} & {*file.suffixes}]
    return [(origin, file) for origin, file in found if origin.is_file()]


def _parts(folder: Path, files: list[tuple[str, ...]]) -> Iterator[Path]:
    children: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    for path in files:
        children[path[0]].append(path[1:])
    for name, rests in children.items():
        below = [rest for rest in rests if rest]
        if not below or (("__init__.py",) in below and name != "nvidia") or name.endswith("-info"):
            yield folder / name
        elif name != "__pycache__":
            # A namespace that several packages fill: taking it whole would take the others too.
            yield from _parts(folder / name, below)
