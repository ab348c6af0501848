"""What to try reverting, best first.

The order is: a changed default, the first suspect, the other packages, the next suspects, the compiled modules on the
costly path, and then groups. With no good suspect, those modules come before the suspects. The groups are every changed
function on the costly path, every one that ran, every change in those files, and the other compiled modules. A function
brings along the imports, globals, methods and attributes that it needs.
"""

import ast
import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kit.envs import copies, host
from kit.envs.prepared import Prepared
from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.profiling.sources import Function, project_root
from kit.features.causes.reverts import extensions, imports
from kit.features.causes.reverts.edits import OLD_FILE, WHOLE_FILE, Edit, Editor
from kit.features.causes.reverts.extensions import Extension
from kit.features.causes.reverts.modules import is_constant
from kit.model.comparison import Failure

MAX_SUSPECTS = 3
# A package with no more files than this is searched whole, since the cause may have run only in the set-up.
SMALL_PACKAGE = 30

# A package's name, an edit, or a compiled module.
Unit = str | Edit | Extension


@dataclass(frozen=True)
class RevertCandidate:
    # If one of these cannot run, the next brings more along.
    alternatives: list[list[Unit]]
    # The suspect that it tests, as its file and name.
    suspect: tuple[str, str] | None = None


class RevertCandidates:
    def __init__(self, good: Prepared, bad: Prepared, old: Profile, new: Profile, matching: Matching) -> None:
        self.good, self.bad, self.old, self.new, self.matching = good, bad, old, new, matching
        self.editor = Editor(_folders(good, bad), _folders(bad, good))

    def in_order(self, suspects: list[Function], is_convincing: bool, settings: list[str]) -> list[RevertCandidate]:
        own = [
            RevertCandidate(self._with_callers(function), function.key if self._is_tested(function) else None)
            for function in suspects[:MAX_SUSPECTS]
        ]
        packages = self.packages()
        defaults = RevertCandidate([self._defaults(settings)])
        first = (
            1
            if is_convincing and own and own[0].alternatives and self.package_of(suspects[0].file) not in packages
            else 0
        )
        groups = [self.on_path(), self.that_ran(), self.nearby()]
        # A commit's changes are few, and one that is in a config file lies on no path.
        groups.insert(len(groups) if is_convincing else 0, self._changed_files())
        near = self._extensions_on_path()
        later = [*own[first:], _together_or_singly(near)] if is_convincing else [_together_or_singly(near), *own]
        every = [defaults, *own[:first], _together_or_singly(packages), *later]
        groups.append([extension for extension in self._extensions if extension not in near])
        every += [RevertCandidate([group]) for group in groups]
        return [candidate for candidate in every if candidate.alternatives and candidate.alternatives[0]]

    @functools.cached_property
    def _extensions(self) -> list[Extension]:
        """The changed compiled modules of the packages that the sides use, and that are not swapped whole."""
        return extensions.changed(self.good, self.bad, self._used_packages.keys() - self.packages())

    def _extensions_used_by(self, file: str) -> list[Extension]:
        module = self.editor.new(file)
        paths = {path for path, _ in imports.taken_by(module, file)} if module else set()
        return [extension for extension in self._extensions if extension.path in paths]

    def _extensions_on_path(self) -> list[Extension]:
        """Return those that py-spy has seen at work, and those that the files in which most time is spent import."""
        costs = Counter[str]()
        for path, cost in self.new.paths:
            costs[path[-1][0].file] += cost  # type: ignore[assignment]
        for (_, library), cost in self.new.native.items():
            costs[library] += cost  # type: ignore[assignment]
        costly = [file for file, cost in costs.most_common() if cost > self.new.total / 20]
        seen = [extension for file in costly for extension in self._extensions if extension.file == file]
        return list(dict.fromkeys([*seen, *(one for file in costly for one in self._extensions_used_by(file))]))

    def _changed_files(self) -> list[Unit]:
        """Return every text file that differs between two commits of a project."""
        old, new = self.good.project, self.bad.project
        names = new.changed_files(old) if old and new else []
        return [Edit(name, WHOLE_FILE, name, WHOLE_FILE) for name in names if self.editor.differs(name, name)]

    def _defaults(self, settings: list[str]) -> list[Unit]:
        """Return the changed constants that name a setting which differs where the call trees part."""
        defaults: list[Unit] = []
        for edit in self.nearby() if settings else ():
            module = self.editor.new(edit.file) if isinstance(edit, Edit) else None
            node = module.definitions.get(edit.name) if module and isinstance(edit, Edit) else None
            if node and is_constant(node) and any(setting in ast.unparse(node) for setting in settings):
                defaults.append(edit)
        return defaults

    def _is_tested(self, suspect: Function) -> bool:
        """Undoing only its caller says nothing of a function that the old caller also calls."""
        return self.matching.before.get(suspect) is None or bool(self._edits([suspect]))

    def can_undo(self, suspect: Function) -> bool:
        """One of torch's own wrappers may have changed, but what it spends is spent in an operator."""
        return bool(self._with_callers(suspect)) and not suspect.file.startswith("torch/")

    def _edits(self, functions: list[Function]) -> list[Unit]:
        units: list[Unit] = []
        for function in functions:
            was = self.matching.before.get(function)
            if was or function.node is None:
                units += self.editor.of_function(*function.key, *(was or function).key)
        return list(dict.fromkeys(units))

    def _with_callers(self, suspect: Function) -> list[list[Unit]]:
        """A new function is undone through its caller, and an old one may need its callers as they were."""
        path, _ = max((entry for entry in self.new.paths if suspect in dict(entry[0])), key=lambda entry: entry[1])
        functions = [function for function, _ in path]
        place = len(functions) - functions[::-1].index(suspect)
        upward = [edits for function in reversed(functions[:place]) if (edits := self._edits([function]))]
        sizes = dict.fromkeys(size for size in (1, 2, len(upward)) if 0 < size <= len(upward))
        by_functions = [list(dict.fromkeys(unit for edits in upward[:size] for unit in edits)) for size in sizes]
        # Where a file was rewritten, its old functions run only with each other.
        own = [edit for edits in upward[:1] for edit in edits if isinstance(edit, Edit)][:1]
        whole: list[list[Unit]] = [[Edit(edit.file, OLD_FILE, edit.old_file, OLD_FILE)] for edit in own]
        # Old code may call a compiled module in a way that only its old build takes.
        builds = [[*by_functions[0], *used] for edit in own if (used := self._extensions_used_by(edit.file))]
        return [*by_functions[:2], *whole, *builds, *by_functions[2:]]

    def to_mend(self, failure: Failure | None, units: list[Unit]) -> list[Unit]:
        """Return what else to undo in a copy that has failed: the changed function that its traceback names last.

        That is one which the error arose in, or which the failing line calls with what it no longer takes or gives.
        """
        if failure is None or failure.kind != "error" or any(isinstance(unit, str) for unit in units):
            return []
        for name in reversed(re.findall(r"\w+(?=\()|(?<=, in )\w+", failure.log)):
            named = [function for function in self.new.functions if function.short_name == name]
            if more := [edit for edit in self._edits(named) if edit not in units]:
                return more
        return []

    def on_path(self) -> list[Unit]:
        costs = self.new.inclusive
        return self._edits(sorted((f for f in costs if costs[f] > self.new.total / 20), key=lambda f: costs[f]))

    def that_ran(self) -> list[Unit]:
        return list(dict.fromkeys([*self.on_path(), *self._edits([f for f in self.new.functions if f.node])]))

    def nearby(self) -> list[Unit]:
        """Return every change in the files on the path, such as a default that only the set-up reads."""
        costly = [function for function, cost in self.new.inclusive.items() if cost > self.new.total / 20]
        files = {f.file: was.file for f in costly if (was := self.matching.before.get(f))}
        for top in {file.partition("/")[0] for file in files if "/" in file}:
            every = self._files_of(top)
            files = dict(zip(every, every, strict=True)) | files if len(every) <= SMALL_PACKAGE else files
        return list(
            dict.fromkeys([*self.on_path(), *(e for item in files.items() for e in self.editor.of_file(*item))])
        )

    def _files_of(self, top: str) -> list[str]:
        paths = ((site, path) for site in self.editor.sites[1] for path in (site / top).rglob("*.py"))
        return [
            path.relative_to(site).as_posix() for (site, path), _ in zip(paths, range(SMALL_PACKAGE + 1), strict=False)
        ]

    def packages(self) -> list[str]:
        """Return the others that differ and that either side imported, those on the path of the cost first."""
        differing, modules = self._differing_packages, self._used_packages
        # Swapping the one package that the sides name would only measure the good side again.
        named = differing & {*self.good.record.named, *self.bad.record.named}
        used = modules.keys() - (named if len(named) == 1 or len(differing) == 1 else set())
        costs = {
            f.file.partition("/")[0].removesuffix(".py"): c
            for f, c in sorted(self.new.inclusive.items(), key=lambda entry: entry[1])
        }
        return sorted(used, key=lambda name: (-max(costs.get(module, 0) for module in modules[name]), name))

    @property
    def _differing_packages(self) -> set[str]:
        """None can be swapped between two versions of Python."""
        was, now = self.good.record, self.bad.record
        if was.python.split(".")[:2] != now.python.split(".")[:2]:
            return set()
        return {name for name in {*was.packages, *now.packages} if was.packages.get(name) != now.packages.get(name)}

    @functools.cached_property
    def _used_packages(self) -> dict[str, set[str]]:
        """The packages that differ and that either side imported, each with its top-level modules."""
        modules: dict[str, set[str]] = {name: set() for name in self._differing_packages}
        for side in (self.good, self.bad):
            installed = host.distributions(side.search_path)
            for name in modules.keys() & installed.keys():
                modules[name] |= host.top_modules(installed[name])
        return {name: own for name, own in modules.items() if own & (self.old.modules | self.new.modules)}

    def package_of(self, file: str) -> str:
        is_projects = self.bad.project and (self.bad.project.root / file).is_file()
        return "" if is_projects else host.owner(Path(file).parts[0], self.bad.search_path)


def _together_or_singly(units: Sequence[Unit]) -> RevertCandidate:
    """One at a time is for when they cannot all be swapped at once."""
    return RevertCandidate([list(units), *([unit] for unit in units[:3] if units[1:])])


def _folders(side: Prepared, other: Prepared) -> list[Path]:
    return [*filter(None, [project_root(side, other)]), *copies.sites(side)]
