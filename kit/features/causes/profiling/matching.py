"""Pair each of the candidate's functions with the baseline's, even if it moved or was renamed."""

import difflib
import functools
import re

from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.profiling.sources import Function

SIMILAR = 0.6


class Matching:
    def __init__(self, old: Profile, new: Profile) -> None:
        self.old = old
        self.ran = {function.key: function for function in old.functions}
        self.before: dict[Function, Function | None] = {}
        gone = [f for f in old.functions if f.node and not new.sources.named(*f.key)]
        costly = dict.fromkeys(function for path, _ in new.paths for function, _ in path)
        unmatched = []
        for function in new.functions:
            self.before[function] = self._in_place(function)
            if self.before[function] is None and function in costly:
                unmatched.append(function)
        scored = [(_likeness(was, now), was, now) for now in unmatched for was in gone]
        for score, was, now in sorted(scored, key=lambda entry: -entry[0]):
            if score >= SIMILAR and self.before[now] is None and was in gone:
                self.before[now] = was
                gone.remove(was)
        self._follow_siblings(unmatched)
        self.renamed = {
            was.short_name: now.short_name
            for now, was in self.before.items()
            if was and was.short_name != now.short_name
        }
        self.old_lines = functools.cache(self._old_lines)

    def _follow_siblings(self, functions: list[Function]) -> None:
        """A function that the baseline never ran has probably moved along with the rest of its class or file."""
        homes = {(now.file, now.scope): (was.file, was.scope) for now, was in self.before.items() if was}
        for function in functions:
            if self.before[function] is None and (home := homes.get((function.file, function.scope))):
                self.before[function] = next(iter(self.old.sources.named(home[0], home[1] + function.short_name)), None)

    def _in_place(self, function: Function) -> Function | None:
        if function.node is None:
            return self.ran.get(function.key)
        namesakes = self.old.sources.named(*function.key)
        if len(namesakes) > 1:
            return max(namesakes, key=lambda was: _likeness(was, function))
        return namesakes[0] if namesakes else None

    def _old_lines(self, function: Function) -> list[str]:
        """Return the baseline's code with the candidate's names, so that a rename alone is no change."""
        was = self.before[function]
        lines = was.lines if was else []
        if not self.renamed or lines == function.lines:
            return lines
        kept = set(re.findall(r"\w+", "\n".join(function.lines)))
        names = {old: new for old, new in self.renamed.items() if old not in kept}
        return [re.sub(r"\w+", lambda word: names.get(word[0], word[0]), line) for line in lines]

    def is_changed(self, function: Function) -> bool:
        return self.old_lines(function) != function.lines


def _likeness(was: Function, now: Function) -> float:
    if was.name == now.name and was.file != now.file:
        return 2.0
    old, new = (re.findall(r"\w+", "\n".join(function.lines)) for function in (was, now))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    bonus = 0.3 if was.short_name == now.short_name else 0
    return (matcher.ratio() if matcher.quick_ratio() + bonus >= SIMILAR else 0) + bonus
