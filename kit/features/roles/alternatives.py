"""Other ways to do the same work: the roles `remedy`, `implementation` and `change`."""

import math
from collections.abc import Iterator

from kit.base.figures import listed, times
from kit.model.comparison import Comparison, is_mostly_gone
from kit.model.result import Result
from kit.model.section import Section
from kit.report.view import MAX_DETAILED
from kit.report.wording.headline import sentence
from kit.report.wording.naming import side_name


def remedies(result: Result, main: Comparison | None) -> Iterator[Section]:
    """Show the remedies of the cell in focus, after the side that they are meant to cure."""
    tried = [comparison for comparison in result.having("remedy") if main and comparison.cell == main.cell]
    if main is None or not tried:
        return
    advice = _recommendation(main, tried) if main.verdict == "regressed" else ""
    remarks = [f"{c.candidate}: {c.outputs_detail}" for c in tried if c.outputs != "same" and c.outputs_detail]
    remarks += [f"{c.candidate}: {alert}" for c in tried for alert in c.alerts]
    yield Section(
        title="Remedies",
        text=advice or "There is no confirmed slowdown to remedy. The alternatives are shown all the same.",
        comparisons={f"{side_name(result, main, 'candidate')} as it is": main} | {c.candidate: c for c in tried},
        remarks=remarks,
        advice=advice,
    )


def _recommendation(main: Comparison, tried: list[Comparison]) -> str:
    """Recommend the fastest remedy that removes the slowdown, preferring one that keeps the outputs."""
    working = [c for c in tried if c.verdict != "regressed" and is_mostly_gone(c.deciding.high, main.ratio)]
    working.sort(key=lambda comparison: comparison.ratio or 0)
    if not working:
        return "None of the remedies was shown to remove the slowdown."
    best = working[0]
    text = f"The fastest remedy is “{best.candidate}”, at {times(best.ratio)} the baseline's time"
    text += ", with the same outputs." if best.outputs == "same" else f", but its outputs are {best.outputs}."
    text += f" That is not confirmed. {best.alerts[0]}" if best.alerts else ""
    if best.outputs == "same":
        return text
    safe = next((comparison for comparison in working if comparison.outputs == "same"), None)
    return text + (f" To keep the baseline's outputs, use “{safe.candidate}” ({times(safe.ratio)})." if safe else "")


def implementations(result: Result) -> Iterator[Section]:
    groups: dict[tuple[str | None, str], list[Comparison]] = {}
    for comparison in result.having("implementation"):
        groups.setdefault((comparison.cell, ", ".join(map(str, comparison.case.values()))), []).append(comparison)
    for (_, name), group in list(groups.items())[:MAX_DETAILED]:
        yield Section(
            title=f"Implementations within one release: {name}",
            text=f"Each is measured against {group[0].baseline}. {_fastest(group)}",
            comparisons={comparison.candidate: comparison for comparison in group},
        )


def own_step(result: Result) -> Iterator[Section]:
    for comparison in result.having("change")[:MAX_DETAILED]:
        title = f"Your step: {', '.join(map(str, comparison.case.values()))}"
        text = sentence(result, comparison)
        yield Section(title=title, text=text[0].upper() + text[1:], comparisons={comparison.candidate: comparison})


def _fastest(comparisons: list[Comparison]) -> str:
    """Name the fastest implementation only if its interval is clear of the others'."""
    measured = [c for c in comparisons if c.ratio]
    if not measured:
        return ""
    entries = [(1.0, 1.0, 1.0, measured[0].baseline)]
    entries += [(c.ratio or 1, c.deciding.low or 0, c.deciding.high or math.inf, c.candidate) for c in measured]
    entries.sort()
    tied = [name for _, low, _, name in entries if low <= entries[0][2]]
    return f"The fastest is {tied[0]}." if len(tied) == 1 else f"The run could not separate {listed(tied)} as fastest."
