"""The sentences of a report. Each is derived from the result alone."""

import math
from collections import Counter

from kit.base.figures import METRIC_NAMES, amount, count, digits, listed, span, times
from kit.model.findings import Bisection
from kit.model.result import Comparison, Failure, Result, Verdict
from kit.report.naming import row_names, side_name, value_text

ORDER: tuple[Verdict, ...] = ("regressed", "improved", "unchanged", "inconclusive", "failed")


def is_sweep(result: Result) -> bool:
    return bool(result.claims) or any(len(step.cases) > 1 for step in result.plan.steps if step.role == "main")


def focus(result: Result) -> Comparison | None:
    """Return the comparison that the first screen speaks of: the gravest, and explained if any is."""
    searched = result.bisect.cell if result.bisect else None
    gravest = result.verdict
    return max(
        result.main,
        key=lambda c: (c.verdict == gravest, c.cell == searched, c.explanation is not None, c.ratio or 0),
        default=None,
    )


def _change(comparison: Comparison) -> str:
    ratio = comparison.ratio or 1
    if comparison.deciding.unit == "MiB":
        size = f"{times(ratio)} as much" if ratio >= 2 else f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'}"
        return f"uses {size} {METRIC_NAMES[comparison.metric]} {'as' if ratio >= 2 else 'than'}"
    factor = max(ratio, 1 / ratio)
    size = f"{digits(factor, 2)}×" if factor >= 1.5 else f"{factor - 1:.0%}"
    where = " on its first call" if comparison.metric == "first_call" else ""
    return f"is {size} {'slower' if ratio > 1 else 'faster'}{where} than"


def sentence(result: Result, comparison: Comparison) -> str:
    old, new = side_name(result, comparison, "baseline"), side_name(result, comparison, "candidate")
    ranks = f" at {comparison.ranks} ranks" if comparison.ranks > 1 else ""
    if failure := comparison.failure:
        if comparison.verdict == "regressed":
            return f"{new} runs out of memory, and {old} does not."
        name = old if failure.side == "baseline" else new
        return f"{name} could not be {'installed' if failure.kind == 'install' else 'run'}."
    if comparison.verdict in ("regressed", "improved"):
        return f"{new} {_change(comparison)} {old}{ranks}."
    margin, metric = f"{100 * comparison.margin:g}%", METRIC_NAMES[comparison.metric]
    if comparison.verdict == "unchanged":
        return f"{new} is within {margin} of {old} in {metric}{ranks}."
    return f"The run could not tell whether {new} is within {margin} of {old} in {metric}{ranks}."


def headline(result: Result) -> str:
    main = result.main
    if result.claims:
        labels: Counter[str] = Counter(claim.label for claim in result.claims)
        order = ("confirmed", "contradicted", "not reproduced", "inconclusive", "not run")
        parts = [f"{labels[label]:,} {label}" for label in order if labels[label] or label == "confirmed"]
        return f"Of {count(len(result.claims), 'claim')}: {listed(parts, 5)}."
    if not main:
        return "Nothing has been measured yet."
    if len(main) == 1 or (result.bisect and len(result.cells) <= 1):
        return sentence(result, focus(result) or main[0])
    blamed = {side_name(result, c, "baseline") if c.failure and c.failure.side == "baseline" else "" for c in main}
    if len(blamed) == 1 and "" not in blamed and result.verdict == "failed":
        return f"Nothing could be compared: the baseline, {blamed.pop()}, could not be run."
    names = dict(zip(map(id, main), row_names(result, main), strict=True))
    baselines = {side_name(result, c, "baseline") for c in main if c.step >= 0}
    against = f"Against {baselines.pop()}, " if len(baselines) == 1 else ""
    if is_sweep(result) or len(main) > 12:
        candidates = {side_name(result, c, "candidate") for c in main}
        states = Counter(state(comparison) for comparison in main)
        parts = [f"{n:,} {word}" for word in (*ORDER, "unsupported", "not measured") if (n := states[word])]
        where = f"on {candidates.pop()} " if len(candidates) == 1 else ""
        return f"Of {count(len(main), 'comparison')} {where}{against.lower()[:1]}{against[1:-2]}: {listed(parts, 7)}."
    clauses = []
    for verdict in ORDER:
        if group := [comparison for comparison in main if comparison.verdict == verdict]:
            be = "" if verdict in ("regressed", "improved", "failed") else "are " if len(group) > 1 else "is "
            ratios = sorted(c.ratio for c in group if c.ratio and verdict in ("regressed", "improved"))
            size = " to ".join(dict.fromkeys(times(ratio) for ratio in (*ratios[:1], *ratios[-1:])))
            size = f" ({size} the {METRIC_NAMES[group[0].metric]})" if size else ""
            clauses.append(f"{listed(_shortened([names[id(c)] for c in group]))} {be}{verdict}{size}")
    return f"{against}{'; '.join(clauses)}."


def _shortened(names: list[str]) -> list[str]:
    word = names[0].partition(" ")[0] + " "
    return [names[0], *(name.removeprefix(word) if name.count(" ") == 1 else name for name in names[1:])]


def state(comparison: Comparison) -> str:
    """Return the verdict, or the more telling word for a case that never ran."""
    if comparison.failure and comparison.failure.kind == "unsupported":
        return "unsupported"
    return "not measured" if comparison.verdict == "inconclusive" and not comparison.pairs else comparison.verdict


def answers(result: Result) -> list[tuple[str, str]]:
    """Return each of the five questions that the result can answer, with its answer."""
    comparison = focus(result)
    if comparison is None or is_sweep(result):
        return []
    found = []
    metric = comparison.deciding
    subject = f"{side_name(result, comparison, 'candidate')}: " if len(result.main) > 1 and not result.bisect else ""
    if comparison.failure:
        found.append(("What happened", what_failed(subject, comparison.failure)))
    elif metric.ratio is not None:
        interval = f"95% interval {span(metric)}" if metric.low else "no interval yet"
        figures = f"{amount(metric.baseline, metric.unit)} → {amount(metric.candidate, metric.unit)}"
        size = f"{figures}, {times(metric.ratio)} ({interval}, {count(metric.pairs, 'pair')})."
        more = " A larger --budget may settle it." if comparison.verdict == "inconclusive" else ""
        found.append(("How large", subject + size + more))
    if result.bisect:
        found.append(("Since when", since(result.bisect)))
    if why := cause(result, comparison):
        found.append(("Why", why))
    if comparison.outputs_detail:
        found.append(("Results", outputs(comparison)))
    if remedy := recommendation(result):
        found.append(("What to do", remedy))
    return found


def what_failed(subject: str, failure: Failure) -> str:
    lead = f"{subject}the baseline failed: " if subject and failure.side == "baseline" else subject
    return f"{lead}{failure.cause.rstrip('.')}. {failure.advice}".strip()


def outputs(comparison: Comparison) -> str:
    lead = {"same": "The outputs are the same:", "different": "The outputs changed too:"}
    if comparison.outputs == "different" and comparison.verdict != "regressed":
        return f"The outputs changed: {comparison.outputs_detail}"
    return f"{lead.get(comparison.outputs, 'Unknown.')} {comparison.outputs_detail}".strip()


def cause(result: Result, comparison: Comparison) -> str:
    profile = comparison.explanation.summary if comparison.explanation else ""
    crowd = comparison.oversubscription
    if crowd is None:
        return profile
    capped = next(c for c in result.comparisons if c.key == crowd.capped and c.cell == comparison.cell)
    load = f"{count(crowd.ranks, 'rank')} × {crowd.threads} threads share {count(crowd.cores, 'core')}"
    trial = f"With {count(crowd.cap, 'thread')} each, the ratio is {times(capped.ratio)} ({span(capped.deciding)})"
    if crowd.is_cause:
        return f"Thread oversubscription: {load}. {trial}, so the slowdown goes. Set OMP_NUM_THREADS={crowd.cap}."
    verdict = "so that is not the whole cause" if crowd.is_cause is False else "which settles nothing"
    return f"{profile} Also, {load}. {trial}, {verdict}.".strip()


def short_version(version: str) -> str:
    return version[:10] if len(version) == 40 else version


def since(found: Bisection) -> str:
    if found.first_bad is None or found.last_good is None:
        return found.note or "The search did not finish."
    good, bad = short_version(found.last_good), short_version(found.first_bad)
    noun = "commit" if len(found.first_bad) == 40 else "release"
    if found.hidden:
        hidden = listed([short_version(version) for version in found.hidden])
        first, last = (bad, good) if found.fixed else (good, bad)
        text = f"It {'was fixed' if found.fixed else 'began'} after {found.package} {first} and by {last}; "
        text += f"{hidden} in between had to be skipped."
    elif found.fixed:
        text = f"It was fixed in {found.package} {good}; the last bad {noun} is {bad}."
    else:
        text = f"The first bad {noun} of {found.package} is {bad}; the last good one is {good}."
    if found.confirmed and found.share is not None:
        text += f" That step explains {'all' if found.share > 0.95 else f'{found.share:.0%}'} of the whole gap."
    where = f"That is the search of {found.cell}; each cell's own report has its search." if found.cell else ""
    return " ".join(filter(None, [text, found.note, where]))


def recommendation(result: Result) -> str:
    """Recommend the fastest remedy that removes the slowdown, preferring one that keeps the outputs."""
    main = focus(result)
    remedies = [c for c in result.having("remedy") if main and c.cell == main.cell and c.ratio]
    if main is None or main.verdict != "regressed" or not remedies:
        return ""
    limit = math.sqrt(main.ratio or 1)
    working = [c for c in remedies if c.verdict != "regressed" and (c.deciding.high or math.inf) < limit]
    working.sort(key=lambda comparison: comparison.ratio or 0)
    if not working:
        return "None of the remedies was shown to remove the slowdown."
    best = working[0]
    text = f"The fastest remedy is “{best.candidate}”, at {times(best.ratio)} the baseline's time"
    if best.outputs == "same":
        return f"{text}, with the same outputs."
    text += f", but its outputs are {best.outputs}."
    safe = next((comparison for comparison in working if comparison.outputs == "same"), None)
    return text + (f" To keep the baseline's outputs, use “{safe.candidate}” ({times(safe.ratio)})." if safe else "")


def fastest(comparisons: list[Comparison]) -> str:
    """Name the fastest implementation only if its interval is clear of the others'."""
    measured = [c for c in comparisons if c.ratio]
    if not measured:
        return ""
    entries = [(1.0, 1.0, 1.0, measured[0].baseline)]
    entries += [(c.ratio or 1, c.deciding.low or 0, c.deciding.high or math.inf, c.candidate) for c in measured]
    entries.sort()
    tied = [name for _, low, _, name in entries if low <= entries[0][2]]
    return f"The fastest is {tied[0]}." if len(tied) == 1 else f"The run could not separate {listed(tied)} as fastest."


def warnings(result: Result) -> list[str]:
    """Return each warning once. Those that differ only in their figures are one warning."""
    found: dict[str, tuple[str, list[str]]] = {}
    sweep = is_sweep(result)
    for comparison in result.main:
        for warning in comparison.warnings:
            is_about_side = comparison.baseline in warning or comparison.candidate in warning
            shape = warning if is_about_side and not sweep else "".join(filter(str.isalpha, warning))
            found.setdefault(shape, (warning, []))[1].append(", ".join(map(value_text, comparison.case.values())))
    return [warning + _seen_in(cases) * sweep for warning, cases in list(found.values())[:12]]


def _seen_in(cases: list[str]) -> str:
    return f" Seen in {count(len(cases), 'case')}{', such as' if cases[1:] else ':'} {cases[0][:100]}."
