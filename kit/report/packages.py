"""What a report says of environment files, and of the search among their packages."""

from kit.base.figures import METRIC_NAMES, count, listed, span, times
from kit.model.findings import Bisection, Change, Narrowing
from kit.model.result import Environment, Result
from kit.model.section import Table


def _described(change: Change) -> str:
    if not (change.was and change.now):
        return f"{change.name} ({'removed' if change.was else f'{change.now} added'})"
    if change.was == change.now:
        return f"{change.name} (another build of {change.now})"
    return f"{change.name} ({change.was} → {change.now})"


def which(found: Bisection) -> str:
    narrowing = found.narrowing
    if narrowing is None or not found.packages:
        return found.note or "The search did not finish."
    changes = {change.name: _described(change) for change in narrowing.changes}
    causes = [changes[name] for name in found.packages if name not in narrowing.forced]
    text = listed(causes, 6) + (", together" if causes[1:] else "")
    if narrowing.forced:
        text += f", which cannot change without {listed([changes[name] for name in narrowing.forced], 6)}"
    if len(changes) > len(found.packages):
        text += f", of the {len(changes)} packages that differ"
    mix = next(mix for mix in narrowing.mixes if set(mix.packages) == set(found.packages))
    if mix.ratio and narrowing.whole.ratio:
        these = "these changes" if found.packages[1:] else "this change"
        text += f". {narrowing.good} with only {these} measured {times(mix.ratio)}"
        text += f", and {narrowing.bad} {times(narrowing.whole.ratio)}"
    return f"{text}. {narrowing.note}".strip()


def pin(result: Result) -> str:
    narrowing = result.bisect.narrowing if result.bisect else None
    if narrowing is None or narrowing.pin is None:
        return ""
    found, metric = narrowing.pin, METRIC_NAMES[result.main[0].metric]
    words = listed(found.requirements, 8)
    is_mostly_gone = (found.ratio or 1) ** 2 < (narrowing.whole.ratio or 1)
    lead = {
        "fixed": f"Pin {words}.",
        "partly fixed": f"Pin {words}, which removes {'most' if is_mostly_gone else 'part'} of it.",
        "not fixed": f"Pinning {words} does not help.",
    }.get(found.status, f"Pinning {words} was not shown to remove all of it.")
    figure = f"{narrowing.bad} then has {times(found.ratio)} the {metric} of {narrowing.good} ({span(found)})."
    caution = " Another package there asks for a different release, so that one must go back too." * found.conflicts
    return f"{lead} {figure}{caution}"


def mixes(narrowing: Narrowing) -> Table:
    answers = {"bad": "yes", "good": "no", "skipped": "passed over"}
    rows = [
        [
            listed(mix.packages, 12) + (f"\n{mix.reason[:300]}" if mix.reason else ""),
            answers[mix.status] + ("" if mix.certain else ", by its estimate"),
            times(mix.ratio),
            span(mix),
        ]
        for mix in narrowing.mixes
    ]
    taken = f"Taken from {narrowing.bad}"
    return Table(columns={taken: "text", "Has most of it": "text", "Ratio": "figure", "Interval": "figure"}, rows=rows)


def _files(result: Result) -> list[Environment]:
    """Return an environment for each file that a main comparison's side was built from."""
    keys = (key for comparison in reversed(result.main) for key in comparison.environments.values())
    found = {side.file: side for side in map(result.environments.__getitem__, keys) if side.file}
    return list(found.values())


def left_out(result: Result) -> Table | None:
    files: dict[tuple[str, str], list[str]] = {}
    for side in _files(result):
        for entry in side.left_out.items():
            files.setdefault(entry, []).append(side.file)
    rows = [[entry, listed(names), reason] for (entry, reason), names in sorted(files.items())]
    return Table(columns={"Entry": "text", "In": "text", "Why": "text"}, rows=rows) if rows else None


def warnings(result: Result) -> list[str]:
    return _choices(result) + _not_carried(result)


def _choices(result: Result) -> list[str]:
    labels: dict[str, list[str]] = {}
    for comparison in result.main:
        for which, key in comparison.environments.items():
            for choice in result.environments[key].choices:
                labels.setdefault(choice, []).append(getattr(comparison, which))
    return [f"On {listed(list(dict.fromkeys(sides)), 4)}, {choice}." for choice, sides in labels.items()]


def _not_carried(result: Result) -> list[str]:
    entries = [set(side.left_out) for side in _files(result)]
    every = set().union(*entries)
    if not every:
        return []
    found = [f"{count(len(every), 'item')} could not be carried over: {listed(sorted(every), 6)}."]
    if differing := sorted(every - set.intersection(*entries)):
        found.append(
            f"The files also differ in {listed(differing, 8)}, which the sides lack. "
            "To measure that too, create both environments and give their folders as the sides."
        )
    return [" ".join(found)]
