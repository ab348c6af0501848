"""Lay a commit's wheel over its source, as an editable install with a build in place would."""

import shutil
import zipfile
from pathlib import Path


def unpack(wheel: Path, project: Path, site: Path) -> list[Path]:
    """Move each of the wheel's packages onto its source in `project`, and return the folders that hold those.

    Code that finds its config files from `__file__` then still does. Whatever has no source there stays in `site`.
    """
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, site))
            path.chmod(path.stat().st_mode | (member.external_attr >> 16 & 0o111))
    for library in [*site.glob("*.data/purelib"), *site.glob("*.data/platlib")]:
        shutil.copytree(library, site, dirs_exist_ok=True)
    tops = [path for path in site.iterdir() if path.suffix not in (".dist-info", ".data")]
    homes = list(dict.fromkeys(filter(None, (_home_of(top, project) for top in sorted(tops)))))
    # A compiled package looks for its libraries beside itself, so with one home everything goes there.
    for top in tops:
        if home := _home_of(top, project) or (homes[0] if len(homes) == 1 else None):
            _move_onto(top, home / top.name)
    return homes


def _home_of(top: Path, project: Path) -> Path | None:
    """Return the folder, such as `src`, that has a package or module of this name with some of the same files."""
    files = [file.relative_to(top.parent) for file in (top.rglob("*.py") if top.is_dir() else [top])]
    folders = [project, *sorted(path for path in project.iterdir() if path.is_dir() and not path.is_symlink())]
    matches = {folder: sum((folder / file).is_file() for file in files) for folder in folders}
    best = max(folders, key=matches.__getitem__)
    return best if matches[best] else None


def _move_onto(source: Path, target: Path) -> None:
    """A link in the source is replaced, and never written through."""
    if target.is_symlink():
        target.unlink()
    if source.is_dir() and target.is_dir():
        for entry in source.iterdir():
            _move_onto(entry, target / entry.name)
        source.rmdir()
    else:
        source.replace(target)
