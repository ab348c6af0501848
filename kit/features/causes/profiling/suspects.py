"""Rank the functions that changed and lie on the path of what was added.

Comments, docstrings and annotations do not count as code, and the constants that a function reads do. A suspect ranks
higher if the cost runs through a changed line, or if it calls no other changed function. The suspects' shares can
overlap, since one may call another.
"""

import difflib
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from kit.features.causes.profiling.matching import Matching
from kit.features.causes.profiling.profiles import Profile
from kit.features.causes.profiling.sources import Function
from kit.model.findings import Suspect

MAX_SUSPECTS = 5
MIN_SHARE = 0.1
# Below this, a function has changed and is on the path, but nothing ties the change to the cost.
GOOD_SCORE = 0.27
MAX_DIFF_LINES = 80


class Ranked(NamedTuple):
    function: Function
    suspect: Suspect
    score: float
    is_good: bool


def _own_costs(profile: Profile, is_changed: Callable[[Function], bool]) -> dict[Function, float]:
    """Return the part of each changed function's cost that has no changed function further down."""
    own: dict[Function, float] = defaultdict(float)
    for path, weight in profile.paths:
        if deepest := next((function for function, _ in reversed(path) if is_changed(function)), None):
            own[deepest] += weight
    return own


def _on_changed_lines(function: Function, new: Profile, matching: Matching) -> float:
    weights: dict[int, float] = defaultdict(float)
    for path, weight in new.paths:
        if line := next((line for caller, line in reversed(path) if caller is function), None):
            weights[line] += weight
    old = {line.strip() for line in matching.old_lines(function)}
    total = 0.0
    for line, weight in weights.items():
        changed = [not {text, f"el{text}"} & old for text in function.statements_at(line)]
        # A new loop or condition around an old statement points less surely than a new statement.
        if any(changed):
            total += weight if changed[-1] else 0.7 * weight
    return total


def _blame(function: Function, was: Function | None, old: Profile, new: Profile, costs: tuple[float, float]) -> float:
    """Discount a function that costs more only because something now calls it, or calls it more."""
    if was is None:
        return 1.0
    if not old.calls[was] and not costs[0]:
        return 0.4
    if not old.calls[was] or new.calls[function] <= old.calls[was]:
        return 1.0
    expected = costs[0] * new.calls[function] / old.calls[was]
    return min(1.0, max(0.3, (costs[1] - expected) / (costs[1] - costs[0])))


def rank(old: Profile, new: Profile, matching: Matching) -> list[Ranked]:
    """Return the suspects, best first."""
    added = new.total - old.total
    if added <= 0:
        return []
    changed = {function for path, _ in new.paths for function, _ in path if matching.is_changed(function)}
    changed_before = {matching.before[function] for function in changed}
    own = _own_costs(new, changed.__contains__)
    old_own = _own_costs(old, changed_before.__contains__)
    own_gains = {
        function: own[function] - (old_own[was] if (was := matching.before[function]) else 0) for function in changed
    }
    # Several causes each have only a part of the cost, so each is weighed as if it had all their parts.
    causes = {function for function, gain in own_gains.items() if gain >= MIN_SHARE * added}
    joint_share = min(1, sum(own_gains[function] for function in causes) / added)
    scored = []
    for function in changed:
        was = matching.before[function]
        before = old.inclusive.get(was, 0.0) if was else 0.0
        gain = new.inclusive[function] - before
        if gain < MIN_SHARE * added:
            continue
        nearness = max(0, min(1, own_gains[function] / gain))
        through_change = min(1, _on_changed_lines(function, new, matching) / gain)
        blame = _blame(function, was, old, new, (before, new.inclusive[function]))
        share = min(1, gain / added)
        evidence = blame * (0.25 + 0.4 * through_change + 0.35 * nearness)
        is_good = evidence * max(share, joint_share if function in causes else 0) >= GOOD_SCORE
        scored.append(Ranked(function, _suspect(function, was, share), share * evidence, is_good))
    return sorted(scored, key=lambda ranked: (-ranked.score, ranked.suspect.name))[:MAX_SUSPECTS]


def _numbered_diff(was: Function | None, now: Function) -> list[tuple[str, int | None]]:
    old = list(zip(was.lines, was.numbers, strict=True)) if was else []
    new = list(zip(now.lines, now.numbers, strict=True))
    rows: list[tuple[str, int | None]] = []
    for group in difflib.SequenceMatcher(None, [text for text, _ in old], now.lines).get_grouped_opcodes(2):
        rows += [("…", None)] if rows else []
        for tag, old_start, old_stop, start, stop in group:
            rows += [(f"-{text}", number) for text, number in old[old_start:old_stop] if tag != "equal"]
            rows += [(f"{' ' if tag == 'equal' else '+'}{text}", number) for text, number in new[start:stop]]
    return rows


def _suspect(function: Function, was: Function | None, share: float) -> Suspect:
    rows = _numbered_diff(was, function)
    changed = (number for text, number in rows if text.startswith("+") and number)
    if len(rows) > MAX_DIFF_LINES:
        rows = [*rows[:MAX_DIFF_LINES], (f"… and {len(rows) - MAX_DIFF_LINES} more lines", None)]
    lines, numbers = [text for text, _ in rows], [number for _, number in rows]
    return Suspect(
        name=function.name,
        file=function.file,
        line=next(changed, function.node.lineno if function.node else 0),
        numbers=numbers,
        share=round(share, 3),
        change="changed" if was else "new",
        was=f"{was.name} in {was.file}" if was and was.key != function.key else None,
        diff="\n".join(lines),
    )
