"""Add a commit's copy of the repository to a side whose dependencies are installed."""

import contextlib
import dataclasses
import subprocess
import weakref
from pathlib import Path

from kit.base import progress
from kit.base.digests import digest
from kit.envs import checkouts, host
from kit.envs.prepared import Prepared
from kit.features.projects import choice, untracked, wheels
from kit.features.projects.copies import ProjectCopy, place_for
from kit.features.projects.disposal import CopyFolder
from kit.features.projects.write_guard import WriteGuard
from kit.inputs.sides import Checkout
from kit.model.plan import Step
from kit.model.result import ProjectRecord

# A larger project compiles its modules as a new environment does, in a first pair that is thrown away.
MAX_COMPILED_FILES = 300

# The copies that each run has made. A bisection's good end is a side of every step.
_copies: weakref.WeakKeyDictionary[contextlib.ExitStack, dict[str, ProjectCopy]] = weakref.WeakKeyDictionary()
_guards: weakref.WeakKeyDictionary[contextlib.ExitStack, WriteGuard] = weakref.WeakKeyDictionary()


@dataclasses.dataclass
class Commit:
    """A checkout with no revision is the working tree as it is."""

    package: str
    checkout: Checkout
    repository: Path
    wheel: Path | None
    step: Step

    def add_to(self, side: Prepared, which: str, held: contextlib.ExitStack) -> Prepared:
        record = self._record()
        made, key = (
            _copies.setdefault(held, {}),
            digest(which, self.checkout.path, record.commit, record.held, self.wheel),
        )
        is_new = side.is_new
        if key not in made:
            progress.status(f"Checking out {side.side.label}")
            if held not in _guards:
                _guards[held] = held.enter_context(contextlib.closing(WriteGuard()))
            folder = held.enter_context(contextlib.closing(CopyFolder()))
            root = held.enter_context(place_for(self.repository, folder.path))
            made[key] = self._copy(folder.path, root, record.held, _guards[held])
            is_new |= not _compile(made[key], side.python)
            folder.note_filled()
        copy = made[key]
        # A commit whose script cannot be read fails here, as one that does not build does.
        copy.workload(self.step)
        record.import_path = [path.relative_to(copy.root).as_posix() for path in copy.source_folders]
        name = self.package if self.wheel else self.repository.name
        built = host.distributions([str(copy.site)]).values()
        provided = {module for distribution in built for module in host.top_modules(distribution)}
        return dataclasses.replace(
            side,
            key=digest(side.key, record.commit, record.held, self._uncommitted()),
            record=side.record.model_copy(
                update={"project": record, "commits": side.record.commits | {name: record.commit}}
            ),
            modules={module: owner for module, owner in side.modules.items() if module not in provided},
            search_path=[*side.search_path, str(copy.site)],
            is_new=is_new,
            project=copy,
        )

    def _record(self) -> ProjectRecord:
        def inside(path: Path) -> str | None:
            return path.relative_to(self.repository).as_posix() if path.is_relative_to(self.repository) else None

        commit = checkouts.commit_of(Checkout(self.repository, self.checkout.revision or "HEAD"))
        file = self.step.workload.path
        return ProjectRecord(
            commit=commit + "+changes" * bool(self._uncommitted()),
            workload=inside(Path(file).resolve()) if file else None,
            folder=inside(choice.working_folder(self.step)),
            held=[name for path in self.step.settings.hold if (name := inside(untracked.absolute(path)))],
        )

    def _uncommitted(self) -> str:
        # Unlike `git diff`, this never refreshes the index.
        return "" if self.checkout.revision else checkouts.git(self.repository, "diff-index", "--patch", "HEAD")

    def _copy(self, folder: Path, root: Path, held: list[str], guard: WriteGuard) -> ProjectCopy:
        checkouts.clone(self.checkout, root)
        if self.checkout.revision is None:
            untracked.copy_tracked(self.repository, root)
        copy = ProjectCopy(self.repository, folder, root, source_folders=[])
        project = root / self.checkout.path.relative_to(self.repository)
        copy.site.mkdir()
        if self.wheel:
            copy.source_folders = wheels.unpack(self.wheel, project, copy.site)
        else:
            copy.source_folders = [path for path in (project / "src", project) if path.is_dir()]
        copy.tracked = untracked.files_in(root)
        links = untracked.add(self.repository, root, held, with_builds=self.checkout.revision is None)
        if shared := [str(link.relative_to(root)) for link in links if not guard.protect(link)]:
            guard.warn(shared)
        return copy


def _compile(copy: ProjectCopy, python: Path) -> bool:
    """Compile a small project now, so that no timed import does. Return whether it was small enough."""
    files = [str(copy.root / name) for name in copy.tracked if name.endswith(".py")]
    if len(files) <= MAX_COMPILED_FILES:
        command = [str(python), "-I", "-m", "compileall", "-qq", "-i", "-"]
        subprocess.run(command, input="\n".join(files), capture_output=True, text=True, errors="surrogateescape")
    return len(files) <= MAX_COMPILED_FILES
