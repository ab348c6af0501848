"""A copy of one side with some files or packages changed. It is made of links, and nothing is written through one."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from kit.envs import building, host, uv
from kit.model.side import Side

if TYPE_CHECKING:
    from kit.envs.prepared import Prepared


def sites(side: "Prepared") -> list[Path]:
    return [Path(folder) for folder in side.search_path if folder.endswith("-packages") and Path(folder).is_dir()]


def altered(
    side: "Prepared", files: Mapping[str, str], packages: Collection[str], other: "Prepared", folder: Path
) -> "Prepared":
    """`files` gives new contents by path within site-packages, or within the side's project if that has the file.

    `packages` become as `other` has them, or lacks them.
    """
    project = side.project
    in_project = {
        file: text for file, text in files.items() if project and (project.root / Path(file).parts[0]).exists()
    }
    uv.run(["venv", "--no-project", "--python", side.python, folder])
    site = building.site_packages(folder)
    for source in sites(side):
        _link_contents(source, site)
    _copy_programs(side.python.parent, folder / "bin")
    own, theirs = host.distributions(side.search_path), host.distributions(other.search_path)
    for name in packages:
        for _, part in host.parts(own[name]) if name in own else ():
            _writable(site, part).unlink(missing_ok=True)
            _remove_empty_folders(site, part)
        for origin, part in host.parts(theirs[name]) if name in theirs else ():
            _writable(site, part).symlink_to(origin)
    for file in files.keys() - in_project.keys():
        _writable(site, Path(file)).write_text(files[file], encoding="utf-8", newline="")
    versions = side.record.packages | {name: other.record.packages.get(name) for name in packages}
    record = side.record.model_copy(update={"packages": {name: v for name, v in versions.items() if v}})
    return dataclasses.replace(
        side,
        side=Side(side.side.spec, f"a copy of {side.side.label}", side.side.params),
        python=folder / "bin/python",
        record=record,
        modules={module: (name, site) for module, (name, _) in side.modules.items() if name in record.packages},
        search_path=[str(site)],
        is_new=False,
        project=project.altered(in_project, folder / "project") if project and in_project else project,
    )


def swap_library(copy: "Prepared", file: str, other: "Prepared", package: str, other_file: str) -> None:
    """Give a copy the other side's build of a compiled module, with the libraries that only that side has."""
    [site] = sites(copy)
    _writable(site, Path(file))
    for origin, part in host.shared_libraries(host.distributions(other.search_path)[package]):
        stem = site / part.with_name(part.name.partition(".")[0])
        if part == Path(other_file) or not (stem.exists() or any(stem.parent.glob(f"{stem.name}.*"))):
            _writable(site, part).symlink_to(origin)


def _copy_programs(source: Path, target: Path) -> None:
    """A workload may run a package's command, whose first line names its interpreter."""
    for program in source.iterdir() if (source.parent / "pyvenv.cfg").exists() else ():
        copy = target / program.name
        if program.is_file() and not copy.exists():
            text = program.read_bytes() if program.stat().st_size < 1 << 16 else b""
            if text.startswith(b"#!"):
                copy.write_bytes(text.replace(bytes(source), bytes(target)))
                copy.chmod(0o755)
            else:
                copy.symlink_to(program)


def _link_contents(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        link = target / entry.name
        if entry.name == "__pycache__" and not link.exists():
            # Python replaces what is in this folder, so the folder must be the copy's own.
            link.mkdir()
            _link_contents(entry, link)
        elif not (link.exists() or link.is_symlink()):
            link.symlink_to(entry)


def _writable(site: Path, part: Path) -> Path:
    """Return the path, with every folder above it made the copy's own, and no link left in its place."""
    for parent in reversed(part.parents):
        folder = site / parent
        if folder.is_symlink():
            source = folder.resolve()
            folder.unlink()
            folder.mkdir()
            _link_contents(source, folder)
        folder.mkdir(exist_ok=True)
    (site / part).unlink(missing_ok=True)
    for compiled in (site / part.parent / "__pycache__").glob(f"{part.stem}.*"):
        compiled.unlink()
    return site / part


def _remove_empty_folders(site: Path, part: Path) -> None:
    """An empty folder would still import, as a namespace package."""
    for parent in list(part.parents)[:-1]:
        if not any((site / parent).iterdir()):
            (site / parent).rmdir()
