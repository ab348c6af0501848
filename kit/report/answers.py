"""The sentences of a report. Each is derived from the result alone."""

from collections import Counter

from kit.base.figures import METRIC_NAMES, amount, count, digits, listed, span, times
from kit.model.comparison import Comparison, Failure, Metric, Verdict
from kit.model.findings import Bisection
from kit.model.result import Result
from kit.report import causes, outlook, packages, regions
from kit.report.naming import row_names, shortened, side_name, value_text

ORDER: tuple[Verdict, ...] = ("regressed", "improved", "unchanged", "inconclusive", "failed")


def focus(result: Result) -> Comparison | None:
    """Return the comparison that the first screen speaks of: the gravest, and explained if any is."""
    if result.bisect and (result.bisect.share or 0) > 1.5 and len(result.cells) <= 1:
        # The last good stop was faster than the good end, so the neighbours overstate what was asked about.
        return max(result.main[:-1] or result.main, key=lambda c: c.ratio or 0)
    searched = result.bisect.cell if result.bisect else None
    gravest = result.verdict
    return max(
        result.main,
        key=lambda c: (
            c.verdict == gravest,
            c.cell == searched,
            c.proof is not None,
            c.explanation is not None,
            c.leads or not c.region,
            _size(c),
        ),
        default=None,
    )


def _size(comparison: Comparison) -> float:
    ratio = comparison.ratio or 0
    return 1 / ratio if ratio and comparison.verdict == "improved" else ratio


def _change(comparison: Comparison) -> str:
    ratio, metric = comparison.ratio or 1, comparison.deciding
    if comparison.metric == "growth":
        gap = abs((metric.candidate or 0) - (metric.baseline or 0))
        return f"keeps {amount(gap, metric.unit)} {'more' if ratio > 1 else 'less'} memory with every call than"
    if metric.unit == "MiB":
        size = f"{times(ratio)} as much" if ratio >= 2 else f"{abs(ratio - 1):.0%} {'more' if ratio > 1 else 'less'}"
        return f"uses {size} {METRIC_NAMES[comparison.metric]} {'as' if ratio >= 2 else 'than'}"
    factor = max(ratio, 1 / ratio)
    size = f"{digits(factor, 2)}×" if factor >= 1.5 else f"{factor - 1:.0%}"
    where = {
        "first_call": " on its first call",
        "region_time": " in one region",
        "script_time": " over the whole script",
    }.get(comparison.metric, "")
    return f"is {size} {'slower' if ratio > 1 else 'faster'}{where} than"


def sentence(result: Result, comparison: Comparison) -> str:
    old, new = side_name(result, comparison, "baseline"), side_name(result, comparison, "candidate")
    ranks = f" at {comparison.ranks} ranks" if comparison.ranks > 1 else ""
    if failure := comparison.failure:
        if comparison.verdict == "regressed":
            return f"{new} runs out of memory, and {old} does not."
        name = old if failure.side == "baseline" else new
        return f"{name} could not be {'installed' if failure.kind == 'install' else 'run'}."
    if comparison.withheld:
        return f"No verdict on {new} against {old}{ranks}."
    if comparison.verdict in ("regressed", "improved"):
        return f"{new} {_change(comparison)} {old}{ranks}."
    is_small_change = comparison.deciding.unit == "MiB" and abs((comparison.ratio or 1) - 1) > comparison.margin
    margin, metric = f"{100 * comparison.margin:g}%", METRIC_NAMES[comparison.metric]
    if comparison.verdict == "unchanged" and comparison.metric == "growth":
        return f"{new} keeps no more memory from call to call than {old}{ranks}."
    if comparison.verdict == "unchanged" and is_small_change:
        return f"{new} is within a few MiB of {old} in {metric}{ranks}, which is too little to count."
    if comparison.verdict == "unchanged":
        return f"{new} is within {margin} of {old} in {metric}{ranks}."
    return f"The run could not tell whether {new} is within {margin} of {old} in {metric}{ranks}."


def headline(result: Result) -> str:
    """The verdict in a sentence, any other regression, and then whatever puts it in doubt."""
    leading = focus(result)
    result = regions.only(result, leading)
    verdicts = _verdicts(result)
    if leading and leading.region and leading.metric == "time" and not leading.failure:
        verdicts = f"{verdicts.removesuffix('.')}, on {regions.name(leading.region)}."
    return " ".join(filter(None, [verdicts, _other_regressions(result, leading), busy(result), _alerts(result)]))


def _other_regressions(result: Result, leading: Comparison | None) -> str:
    if leading and _is_about_one(result):
        also = [f"{METRIC_NAMES[name]} ({_size_of(metric)})" for name, metric in leading.also_regressed.items()]
        return f"It is {'also ' * (leading.verdict == 'regressed')}worse in {listed(also)}." if also else ""
    worse: dict[str, list[str]] = {}
    for name, each in zip(row_names(result, result.main, names_leads=False), result.main, strict=True):
        leads = each.verdict == "regressed" and each.metric != each.main_metric and result.is_sweep
        for metric in [each.metric] * leads + list(each.also_regressed):
            worse.setdefault(metric, []).append(name)
    parts = [f"{METRIC_NAMES[metric]}, for {listed(shortened(names), 3)}" for metric, names in worse.items()]
    return f"Worse in {'; in '.join(parts)}." if parts else ""


def _size_of(metric: Metric) -> str:
    return _before_and_after(metric) if metric.unit == "MiB/call" else times(metric.ratio)


def _before_and_after(metric: Metric) -> str:
    return f"{amount(metric.baseline, metric.unit)} → {amount(metric.candidate, metric.unit)}"


def busy(result: Result) -> str:
    load = max((comparison.load or 0 for comparison in result.main), default=0)
    return f"The machine was busy: other programs used {load:.1f} of its cores." if load else ""


def _alerts(result: Result) -> str:
    flagged = [comparison for comparison in result.main if comparison.alerts]
    if len(result.main) == 1 or not flagged:
        return " ".join(alert for each in flagged for alert in each.alerts)
    named = zip(row_names(result, result.main), result.main, strict=True)
    names = listed(shortened([name for name, comparison in named if comparison.alerts]), 3)
    # The warnings below have the advice.
    doubt = flagged[0].alerts[0].partition(". ")[0].removesuffix(".")
    return f"There is doubt about {names}. {doubt}."


def _is_about_one(result: Result) -> bool:
    return len(result.main) == 1 or bool(result.bisect and len(result.cells) <= 1)


def _verdicts(result: Result) -> str:
    main = result.main
    if not main:
        return "Nothing has been measured yet."
    if _is_about_one(result):
        return sentence(result, focus(result) or main[0])
    blamed = {side_name(result, c, "baseline") if c.failure and c.failure.side == "baseline" else "" for c in main}
    if len(blamed) == 1 and "" not in blamed and result.verdict == "failed":
        return f"Nothing could be compared: the baseline, {blamed.pop()}, could not be run."
    names = dict(zip(map(id, main), row_names(result, main, names_leads=False), strict=True))
    baselines = {side_name(result, c, "baseline") for c in main if c.step >= 0}
    against = f"Against {baselines.pop()}, " if len(baselines) == 1 else ""
    if result.is_sweep or len(main) > 12:
        candidates = {side_name(result, c, "candidate") for c in main}
        states = Counter(state(comparison) for comparison in main)
        parts = [f"{n:,} {word}" for word in (*ORDER, "unsupported", "not measured") if (n := states[word])]
        where = f"on {candidates.pop()} " if len(candidates) == 1 else ""
        return f"Of {count(len(main), 'comparison')} {where}{against.lower()[:1]}{against[1:-2]}: {listed(parts, 7)}."
    order = ("regressed", "partly fixed", "fixed", *ORDER[1:])
    groups = {word: [comparison for comparison in main if outlook.state(result, comparison) == word] for word in order}
    return (
        against
        + "; ".join(_clause(word, group, [names[id(c)] for c in group]) for word, group in groups.items() if group)
        + "."
    )


def _clause(verdict: str, group: list[Comparison], names: list[str]) -> str:
    subject = listed(shortened(names))
    if verdict in ("unchanged", "inconclusive", "fixed", "partly fixed"):
        return f"{subject} {'are' if len(group) > 1 else 'is'} {verdict}"
    if len({comparison.metric for comparison in group}) > 1 or group[0].metric == "growth":
        metrics = dict.fromkeys(METRIC_NAMES[comparison.metric] for comparison in group)
        return f"{subject} {verdict} (in {listed(list(metrics))})"
    ratios = sorted(comparison.ratio for comparison in group if comparison.ratio)
    size = " to ".join(dict.fromkeys(times(ratio) for ratio in (*ratios[:1], *ratios[-1:])))
    return f"{subject} {verdict} ({size} the {METRIC_NAMES[group[0].metric]})" if size else f"{subject} {verdict}"


def state(comparison: Comparison) -> str:
    """Return the verdict, or the more telling word for a case that never ran."""
    if comparison.failure and comparison.failure.kind == "unsupported":
        return "unsupported"
    return "not measured" if comparison.verdict == "inconclusive" and not comparison.pairs else comparison.verdict


def answers(result: Result) -> list[tuple[str, str]]:
    """Return each of the five questions that the result can answer, with its answer."""
    comparison = focus(result)
    if comparison is None or result.is_sweep:
        return []
    found = []
    where, result = regions.where(result, comparison), regions.only(result, comparison)
    metric = comparison.deciding
    names = dict(zip(map(id, result.main), row_names(result, result.main), strict=True))
    subject = f"{names[id(comparison)]}: " if len(result.main) > 1 and not result.bisect else ""
    if comparison.failure:
        found.append(("What happened", what_failed(subject, comparison.failure)))
    elif metric.ratio is not None:
        found.append(("How large", subject + _how_large(comparison)))
        found += [("Where", where)] if where else []
        if known := _what_is_known(result, comparison):
            found.append(("What is known", known))
    if fixed := outlook.is_it_fixed(result):
        found.append(("Is it fixed", fixed))
    elif comparison.newest:
        good = side_name(result, comparison, "baseline")
        found.append(("Is it fixed", causes.about_newest(comparison, comparison.newest, good)))
    others = [c for c in result.main if c is not comparison and c.pairs and outlook.state(result, c) == "inconclusive"]
    if others:
        found.append(("Undecided", " ".join(outlook.undecided(result, each) for each in others[:3])))
    if result.bisect and result.bisect.narrowing:
        found.append(("Which package", packages.which(result.bisect)))
    if result.bisect and has_since(result.bisect):
        found.append(("Since when", since(result.bisect)))
    explained = next((c for c in reversed(result.main) if c.explanation), comparison) if result.bisect else comparison
    if why := causes.cause(result, explained):
        found.append(("Why", why))
    if comparison.outputs_detail:
        found.append(("Results", f"{subject}{outputs(comparison)} {_other_outputs(result, comparison)}".strip()))
    if pin := outlook.what_to_pin(result):
        found.append(("What to pin", pin))
    return found


def _how_large(comparison: Comparison) -> str:
    metric = comparison.deciding
    samples = count(metric.pairs, "plain loop") + " a side" if metric.plain else count(metric.pairs, "pair")
    if comparison.metric == "growth":
        return f"{_before_and_after(metric)} kept by each call ({samples})."
    interval = f"95% interval {span(metric)}" if metric.low else "no interval yet"
    return f"{_before_and_after(metric)}, {times(metric.ratio)} ({interval}, {samples})."


def _what_is_known(result: Result, comparison: Comparison) -> str:
    """Say what the main metric shows where another leads, and how far a reassuring verdict reaches."""
    said = []
    main = comparison.metrics.get(comparison.main_metric)
    if main and main.ratio and comparison.metric != comparison.main_metric and not comparison.regions:
        name = "a later call's time" if comparison.main_metric == "time" else METRIC_NAMES[comparison.main_metric]
        said.append(f"In {name} the ratio is {times(main.ratio)} ({span(main)}).")
    if comparison.verdict == "inconclusive":
        said.append(outlook.undecided(result, comparison))
    elif comparison.verdict in ("unchanged", "improved") and comparison.pairs:
        others = [METRIC_NAMES[name] for name in comparison.judged[1:] if name in comparison.metrics]
        said += [f"Nothing speaks against it in {listed(others, 6)}."] if others else []
        calls = max(pair.calls for pair in (*comparison.pairs, *comparison.loops))
        if comparison.main_metric in ("time", "growth", "host_memory", "gpu_memory") and not comparison.region:
            said.append(f"That holds for a process's first {count(calls, 'call')}, the most that were made.")
    imports = comparison.metrics.get("import_memory")
    if imports and imports.verdict == "regressed" and comparison.main_metric != "host_memory":
        said.append(f"The memory that the imports alone add ({_before_and_after(imports)}) does not decide.")
    return " ".join(said)


def _other_outputs(result: Result, focus: Comparison) -> str:
    """The first screen must not say "the same" above a row that is marked `different`."""
    named = zip(row_names(result, result.main), result.main, strict=True)
    others = [name for name, each in named if each.outputs == "different" and each is not focus]
    return f"They differ for {listed(others)}." if others and focus.outputs != "different" else ""


def what_failed(subject: str, failure: Failure) -> str:
    lead = f"{subject}the baseline failed: " if subject and failure.side == "baseline" else subject
    return f"{lead}{failure.cause.rstrip('.')}. {failure.advice}".strip()


def outputs(comparison: Comparison) -> str:
    lead = {"same": "The outputs are the same:", "different": "The outputs changed too:"}
    if comparison.outputs == "different" and comparison.verdict != "regressed":
        return f"The outputs changed: {comparison.outputs_detail}"
    return f"{lead.get(comparison.outputs, 'Unknown.')} {comparison.outputs_detail}".strip()


def short_version(version: str) -> str:
    return version[:10] if len(version) == 40 else version


def has_since(found: Bisection) -> bool:
    """A package that was added, removed or rebuilt has no releases to search."""
    return not found.narrowing or bool(found.packages and (found.points or found.note))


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
    if found.confirmed and (found.share or 0) > 1.5:
        text += f" That step is larger than the whole gap, as {good} was faster than the good end."
    elif found.confirmed and found.share is not None:
        text += f" That step explains {'all' if found.share > 0.95 else f'{found.share:.0%}'} of the whole gap."
    where = f"That is the search of {found.cell}; each cell's own report has its search." if found.cell else ""
    return " ".join(filter(None, [text, found.note, where]))


def warnings(result: Result) -> list[str]:
    """Return each warning once. Those that differ only in their figures are one warning."""
    found: dict[str, tuple[str, list[str]]] = {}
    sweep = result.is_sweep
    main = result.main
    is_alone = len(regions.only(result, focus(result)).main) == 1
    rows = row_names(result, main)
    # A script's regions share its warnings.
    names = {id(c): side_name(result, c, "candidate") if c.region else row for c, row in zip(main, rows, strict=True)}
    for comparison in main:
        case = ", ".join(map(value_text, comparison.case.values()))
        # With several comparisons, the headline has room for only the first alert.
        alerts = [] if is_alone else comparison.alerts
        for warning in alerts + comparison.warnings:
            is_about_side = comparison.baseline in warning or comparison.candidate in warning
            shape = warning if is_about_side and not sweep else "".join(filter(str.isalpha, warning))
            found.setdefault(shape, (warning, []))[1].append(case if sweep else names[id(comparison)])
    every = len(set(names.values()))
    own = [text + _seen_in(seen) if sweep else _about(text, seen, every) for text, seen in list(found.values())[:12]]
    return own + packages.warnings(result)


def _about(warning: str, names: list[str], every: int) -> str:
    """Say which rows a warning is about, unless that is all of them, or it says so itself."""
    own = list(dict.fromkeys(names))
    says_so = all(name.replace(" ", "==") in warning or name in warning for name in own)
    return warning if len(own) == every or says_so else f"{listed(shortened(own))}: {warning}"


def _seen_in(cases: list[str]) -> str:
    return f" Seen in {count(len(cases), 'case')}{', such as' if cases[1:] else ':'} {cases[0][:100]}."
