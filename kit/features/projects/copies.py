"""One side's copy of a repository.

Its package is the commit's source, with the compiled and generated files of its wheel laid over it. A run fails if it
imports a tracked file from the user's working tree instead.
"""

import contextlib
import dataclasses
import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kit.base.errors import InputError
from kit.envs import host
from kit.envs.prepared import Project
from kit.envs.uv import InstallError
from kit.features.projects.versions import version_of
from kit.features.scripts.reader import outlined, script_in
from kit.inputs.workloads import local_sources
from kit.model.plan import Step
from kit.model.workload import Workload


@dataclasses.dataclass
class ProjectCopy:
    """`folder` is the copy's own, and holds `root`."""

    repository: Path
    folder: Path
    root: Path
    # The folders within `root` that its packages are imported from.
    source_folders: list[Path]
    # Its files that are not the user's untracked ones.
    tracked: list[str] = dataclasses.field(default_factory=list)

    @property
    def site(self) -> Path:
        """Holds what its wheel has besides the source, such as the metadata."""
        return self.folder / "site-packages"

    @property
    def import_path(self) -> list[Path]:
        return [*self.source_folders, self.site]

    def with_own_paths(self, text: str) -> str:
        return re.sub(rf"(?<![\w./-]){re.escape(str(self.repository))}(?![\w.-])", lambda _: str(self.root), text)

    def workload(self, step: Step) -> Workload:
        workload = step.workload
        file = Path(workload.path).resolve() if workload.path else None
        if file is None or not file.is_relative_to(self.repository):
            return workload
        name = file.relative_to(self.repository)
        if not (self.root / name).is_file():
            raise InstallError(f"It has no {name}")
        try:
            own = version_of(workload, script_in(self.root / name), step.settings)
            neighbours = local_sources((self.root / name).parent, own.source)
        except InputError as error:
            raise InstallError(str(error).replace(f"{self.root}{os.sep}", "")) from None
        return outlined(own.model_copy(update={"neighbours": neighbours}), step.settings)

    def is_packaged(self, file: Path) -> bool:
        built = host.distributions([str(self.site)]).values()
        lines = [line for dist in built for line in (dist.read_text("RECORD") or "").splitlines()]
        listed = {folder / line.split(",")[0] for line in lines for folder in self.source_folders}
        return file in listed

    def changed_files(self, other: Project) -> list[str]:
        in_both = [name for name in self.tracked if (other.root / name).is_file() and (self.root / name).is_file()]
        return [name for name in in_both if not filecmp.cmp(self.root / name, other.root / name, shallow=False)]

    def altered(self, files: Mapping[str, str], folder: Path) -> "ProjectCopy":
        shutil.copytree(self.folder, folder, symlinks=True, copy_function=_link_or_copy)
        root, *sources = (folder / path.relative_to(self.folder) for path in (self.root, *self.source_folders))
        for name, text in files.items():
            file = root / name
            # The file is a hard link to this copy's.
            for stale in (file, *file.parent.glob(f"__pycache__/{file.stem}.*")):
                stale.unlink(missing_ok=True)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8", newline="")
            if (self.root / name).exists():
                shutil.copymode(self.root / name, file)
        return dataclasses.replace(self, folder=folder, root=root, source_folders=sources)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@contextlib.contextmanager
def place_for(repository: Path, folder: Path) -> Iterator[Path]:
    """Yield where in `folder` the copy goes.

    Links around it keep a path such as ../data working. What is saved among them moves to the real folders at the end.
    """
    # Real names would put the user's folders in every traceback.
    stand_ins = {above: folder.joinpath(*["..."] * len(above.parts)) for above in reversed(repository.parents)}
    root = stand_ins[repository.parent] / repository.name
    way_down = {*stand_ins.values(), root}
    for above, stand_in in stand_ins.items():
        stand_in.mkdir()
        with contextlib.suppress(OSError):
            for link in {stand_in / name for name in os.listdir(above)} - way_down:
                link.symlink_to(above / link.name)
    try:
        yield root
    finally:
        for above, stand_in in stand_ins.items():
            for entry in set(stand_in.glob("*")) - way_down:
                if not (entry.is_symlink() and entry.readlink().parent in stand_ins):
                    _hand_back(entry, above / entry.name)


def _hand_back(saved: Path, target: Path) -> None:
    """Replace nothing: a workload that has renamed the user's file to keep it has renamed only the link."""
    with contextlib.suppress(OSError):
        if not os.path.lexists(target):
            shutil.move(saved, target)
        elif saved.is_dir() and not saved.is_symlink() and target.is_dir():
            for entry in list(saved.iterdir()):
                _hand_back(entry, target / entry.name)
