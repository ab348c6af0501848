"""Where the same code does more work: find where the two call trees part, and what differs there.

Of an argument, only numbers, flags, names and shapes are kept, never other text.
"""

import itertools
import re
from collections import defaultdict

from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.profiling.sources import Function

# The path that is followed keeps this share of what was added, and a callee that has gone had this share before.
ON_PATH, REPLACED = 0.5, 0.2
MAX_ARGUMENTS = 3
_INCIDENTAL = re.compile(r"version|hash|time|seed|_id$|pid|fileno|port|count|counter")


def _callees(side: Profile, caller: Function | None) -> dict[Function, float]:
    costs: dict[Function, float] = defaultdict(float)
    for path, weight in side.paths:
        pairs = itertools.pairwise(function for function, _ in path)
        for callee in {below for above, below in pairs if above is caller and below is not caller}:
            costs[callee] += weight
    return costs


def _costly_path(old: Profile, new: Profile, matching: Matching) -> list[Function]:
    def gain(function: Function) -> float:
        return new.inclusive[function] - old.inclusive.get(matching.before.get(function) or function, 0)

    added = new.total - old.total
    paths = [([f for f, _ in path if gain(f) >= ON_PATH * added], weight) for path, weight in new.paths]
    # The import system has no source to point to, and what it is given changes from one module to the next.
    paths = [([f for f in path if not f.file.startswith("<")], weight) for path, weight in paths]
    heaviest, _ = max(paths, key=lambda entry: entry[1] * len(set(entry[0])) ** 2, default=([], 0))
    return list(dict.fromkeys(heaviest))


def differences(old: Profile, new: Profile, matching: Matching) -> tuple[list[str], list[str]]:
    """Return a sentence for each difference, and the names of the objects' settings among them."""
    path = _costly_path(old, new, matching)
    ran, kept = set(old.functions), {matching.before.get(function) for function in new.functions}
    sentences, pairs = [], [(matching.before[f], f) for f in path if matching.before.get(f) in ran]
    focus = path
    for caller, callee in reversed(list(itertools.pairwise(path))):
        was = matching.before.get(caller)
        if was not in ran or matching.before.get(callee) in ran:
            continue
        gone = {f: cost for f, cost in _callees(old, was).items() if f not in kept and cost > REPLACED * old.total}
        replaced = max(gone, key=lambda function: gone[function], default=None)
        instead = f"in place of {_called(replaced)}" if replaced else "which was not called before"
        sentences, focus = [f"{_called(caller)} now calls {_called(callee)}, {instead}."], [caller, callee]
        if replaced:
            pairs.append((replaced, callee))
            break
    arguments = _arguments(old, new, pairs, focus)
    return sentences + [text for text, _ in arguments], [
        name.rpartition(".")[2] for _, name in arguments if "." in name
    ]


def _called(function: Function) -> str:
    return function.file if function.name == "<module>" else f"{function.name}()"


def _arguments(
    old: Profile, new: Profile, pairs: list[tuple[Function | None, Function]], focus: list[Function]
) -> list[tuple[str, str]]:
    """Return a sentence and the name for each argument that differs.

    Of an object's many settings, only those that the code at the parting reads can be why.
    """
    code = "\n".join(line for function in focus for line in function.lines)
    words = set(re.findall(r"\w+", code))
    changes: dict[tuple[str, str], tuple[tuple[bool, bool], str, str]] = {}
    for was, function in pairs:
        before, after = old.arguments.get(was, {}) if was else {}, new.arguments.get(function, {})
        for name in (name for name in after if before.get(name, after[name]) != after[name]):
            short = name.rpartition(".")[2]
            if not _INCIDENTAL.search(short) and (short in words or "." not in name):
                rank = function not in focus, not re.fullmatch(r"[-\d.]+|True|False", after[name])
                text = f"In {function.name}(), {name} was {before[name]}, and is {after[name]}."
                values = before[name], after[name]
                changes[values] = min(changes.get(values, (rank, text, name)), (rank, text, name))
    return [(text, name) for _, text, name in sorted(changes.values())[:MAX_ARGUMENTS]]
