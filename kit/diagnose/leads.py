"""What to try undoing, best first. Each lead is a ladder: if one rung cannot run, the next brings more along."""

import ast
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from kit.diagnose.edits import Edit, Editor, is_constant
from kit.diagnose.matching import Matching
from kit.diagnose.profiles import Profile
from kit.diagnose.sources import Function
from kit.envs import copies, host
from kit.envs.preparing import Prepared

MAX_SUSPECTS = 3
# A package with no more files than this is searched whole, since the cause may have run only in the set-up.
SMALL_PACKAGE = 30

# A package's name, or an edit.
Unit = str | Edit


@dataclass(frozen=True)
class Lead:
    rungs: list[list[Unit]]
    # The suspect that it tests, as its file and name.
    suspect: tuple[str, str] | None = None


class Leads:
    def __init__(self, good: Prepared, bad: Prepared, old: Profile, new: Profile, matching: Matching) -> None:
        self.good, self.bad, self.old, self.new, self.matching = good, bad, old, new, matching
        self.editor = Editor(copies.sites(good), copies.sites(bad))

    def in_order(self, suspects: list[Function], is_convincing: bool, differences: list[str]) -> list[Lead]:
        own = [
            Lead(self._ladder(each), each.key if self._is_tested(each) else None) for each in suspects[:MAX_SUSPECTS]
        ]
        packages = self.packages()
        # One package at a time is for when they cannot all be swapped at once.
        singly: list[list[Unit]] = [[name] for name in packages[:3] if packages[1:]]
        swaps = [Lead([list(packages), *singly])]
        first = 1 if is_convincing and own and own[0].rungs and self.package_of(suspects[0].file) not in packages else 0
        groups = [Lead([group]) for group in (self.on_path(), self.that_ran(), self.nearby())]
        return [
            lead
            for lead in (Lead([self._defaults(differences)]), *own[:first], *swaps, *own[first:], *groups)
            if lead.rungs and lead.rungs[0]
        ]

    def _defaults(self, differences: list[str]) -> list[Unit]:
        """Return the changed constants that name a setting which differs where the call trees part."""
        settings = re.findall(r"\.(\w+) was ", " ".join(differences))
        found: list[Unit] = []
        for edit in self.nearby() if settings else ():
            module = self.editor.new(edit.file) if isinstance(edit, Edit) else None
            node = module.definitions.get(edit.name) if module and isinstance(edit, Edit) else None
            if node and is_constant(node) and any(setting in ast.unparse(node) for setting in settings):
                found.append(edit)
        return found

    def _is_tested(self, suspect: Function) -> bool:
        """Undoing only its caller says nothing of a function that the old caller also calls."""
        return self.matching.before.get(suspect) is None or bool(self._edits([suspect]))

    def can_undo(self, suspect: Function) -> bool:
        """One of torch's own wrappers may have changed, but what it spends is spent in an operator."""
        return bool(self._ladder(suspect)) and not suspect.file.startswith("torch/")

    def _edits(self, functions: list[Function]) -> list[Unit]:
        found: list[Unit] = []
        for function in functions:
            was = self.matching.before.get(function)
            if was or function.node is None:
                found += self.editor.of_function(*function.key, *(was or function).key)
        return list(dict.fromkeys(found))

    def _ladder(self, suspect: Function) -> list[list[Unit]]:
        """A new function is undone through its caller, and an old one may need its callers as they were."""
        path, _ = max((each for each in self.new.paths if suspect in dict(each[0])), key=lambda each: each[1])
        functions = [function for function, _ in path]
        place = len(functions) - functions[::-1].index(suspect)
        upward = [edits for function in reversed(functions[:place]) if (edits := self._edits([function]))]
        sizes = dict.fromkeys(size for size in (1, 2, len(upward)) if 0 < size <= len(upward))
        return [list(dict.fromkeys(unit for edits in upward[:size] for unit in edits)) for size in sizes]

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
        paths = ((site, path) for site in copies.sites(self.bad) for path in (site / top).rglob("*.py"))
        return [
            path.relative_to(site).as_posix() for (site, path), _ in zip(paths, range(SMALL_PACKAGE + 1), strict=False)
        ]

    def packages(self) -> list[str]:
        """Return the others that differ and that either side imported, those on the path of the cost first."""
        was, now = self.good.record, self.bad.record
        if was.python.split(".")[:2] != now.python.split(".")[:2]:
            return []
        differing = {
            name for name in {*was.packages, *now.packages} if was.packages.get(name) != now.packages.get(name)
        }
        # Swapping the one package that the sides name would only measure the good side again.
        named = differing & {*was.named, *now.named}
        differing -= named if len(named) == 1 or len(differing) == 1 else set()
        modules: dict[str, set[str]] = {name: set() for name in differing}
        for side in (self.good, self.bad):
            installed = host.distributions(side.search_path)
            for name in differing & installed.keys():
                modules[name] |= host.top_modules(installed[name])
        costs = {
            f.file.partition("/")[0].removesuffix(".py"): c
            for f, c in sorted(self.new.inclusive.items(), key=lambda each: each[1])
        }
        used = [name for name in sorted(differing) if modules[name] & (self.old.modules | self.new.modules)]
        return sorted(used, key=lambda name: -max(costs.get(module, 0) for module in modules[name]))

    def added_by_module(self) -> dict[str, float]:
        """Return the cost that was added in each top-level module. A module that only calls it gets a small part."""
        added: dict[str, float] = defaultdict(float)
        for sign, profile in ((-1, self.old), (1, self.new)):
            for path, cost in profile.paths:
                modules = [function.file.partition("/")[0].removesuffix(".py") for function, _ in path]
                for distance, module in enumerate(dict.fromkeys(reversed(modules))):
                    added[module] += sign * cost / 2**distance
        return added

    def package_of(self, file: str) -> str:
        return host.owner(Path(file).parts[0], self.bad.search_path)
