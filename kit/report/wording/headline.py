"""The first sentences of a report: the verdict, any other regression, and whatever puts it in doubt."""

from collections import Counter

from kit.base.figures import METRIC_NAMES, amount, count, digits, listed, times
from kit.model.comparison import Comparison, Doubt, Metric
from kit.model.result import Result
from kit.report.answers.deciding import Answers
from kit.report.answers.releases import Onset
from kit.report.answers.states import seems_better
from kit.report.wording import regions
from kit.report.wording.audience import Audience
from kit.report.wording.naming import row_names, shortened, side_name

ORDER = (
    *("regressed", "partly fixed", "fixed", "improved", "seems faster", "seems smaller", "unchanged", "inconclusive"),
    *("failed", "unsupported", "not measured"),
)
# With more candidates than this, a headline that named them all would bury the release where the regression appears.
MAX_LISTED = 3
# Each doubt in a few words, the gravest first. The warnings below a headline have the details.
_DOUBTS: dict[Doubt, str] = {
    "skipped work": "A side may not have done the work",
    "load": "Other programs took cores that a side needed",
    "capped": "The sides ran with fewer threads, because the machine was busy",
    "contradicted": "Run by itself, the candidate was worse than when it took turns with the baseline",
    "shared file": "One side may have used a file that the other wrote",
    "hash seed": "The ratio depends on how the interpreter starts",
    "unseen": "Part of the script could not be judged",
    "unaudited": "The budget ended before each side could be run by itself, as a check",
    "few calls": "The budget allowed too few calls to catch a rare stall or a slow leak",
}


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
    return f"is {'at least ' * metric.at_least}{size} {'slower' if ratio > 1 else 'faster'}{where} than"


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
    if seems_better(comparison):
        return f"{new} {_change(comparison)} {old}{ranks}, but was not shown to be beyond the {margin} margin."
    if comparison.verdict == "unchanged" and comparison.metric == "growth":
        return f"{new} keeps no more memory from call to call than {old}{ranks}."
    if comparison.verdict == "unchanged" and is_small_change:
        return f"{new} is within a few MiB of {old} in {metric}{ranks}, which is too little to count."
    if comparison.verdict == "unchanged":
        return f"{new} is within {margin} of {old} in {metric}{ranks}."
    return f"The run could not tell whether {new} is within {margin} of {old} in {metric}{ranks}."


def headline(answers: Answers, audience: Audience) -> str:
    leading, result, verdicts = answers.focus, answers.scope, _verdicts(answers)
    if leading and leading.region and leading.metric == "time" and not leading.failure:
        verdicts = f"{verdicts.removesuffix('.')}, {regions.place(leading.region)}."
    sentences = [verdicts, _outputs(answers), _other_regressions(answers), busy(result), _alerts(result, audience)]
    return " ".join(filter(None, sentences))


def _outputs(answers: Answers) -> str:
    """Other outputs matter more than any speed."""
    main = [answers.focus] if answers.focus and answers.is_about_one else answers.scope.main
    changed = [comparison for comparison in main if comparison.outputs == "different"]
    if not changed:
        return ""
    if answers.result.is_sweep:
        return f"The outputs changed in {count(len(changed), 'case')}."
    if len(main) == 1:
        return f"The outputs changed{' too' * (changed[0].verdict == 'regressed')}."
    names = dict(zip(map(id, main), row_names(answers.scope, main, names_leads=False), strict=True))
    return f"The outputs of {listed(shortened([names[id(one)] for one in changed]), 3)} differ from the baseline's."


def _other_regressions(answers: Answers) -> str:
    leading, result = answers.focus, answers.scope
    if leading and answers.is_about_one:
        also = [f"{METRIC_NAMES[name]} ({_size_of(metric)})" for name, metric in leading.also_regressed.items()]
        return f"It is {'also ' * (leading.verdict == 'regressed')}worse in {listed(also)}." if also else ""
    worse: dict[str, list[str]] = {}
    for name, comparison in zip(row_names(result, result.main, names_leads=False), result.main, strict=True):
        leads = comparison.verdict == "regressed" and comparison.metric != comparison.main_metric and result.is_sweep
        for metric in [comparison.metric] * leads + list(comparison.also_regressed):
            worse.setdefault(metric, []).append(name)
    parts = [f"{METRIC_NAMES[metric]}, for {listed(shortened(names), 3)}" for metric, names in worse.items()]
    return f"Worse in {'; in '.join(parts)}." if parts else ""


def _size_of(metric: Metric) -> str:
    return before_and_after(metric) if metric.unit == "MiB/call" else times(metric.ratio)


def before_and_after(metric: Metric) -> str:
    return f"{amount(metric.baseline, metric.unit)} → {amount(metric.candidate, metric.unit)}"


def busy(result: Result) -> str:
    load = max((comparison.load or 0 for comparison in result.main), default=0)
    machines = [result.machine, *(cell.machine for cell in result.cells)]
    cores = {machine.cores for machine in machines if machine}
    of = count(cores.pop(), "core") if len(cores) == 1 else "cores"
    return f"The machine was busy: other programs used {load:.1f} of its {of}." if load else ""


def _alerts(result: Result, audience: Audience) -> str:
    flagged = [comparison for comparison in result.main if comparison.alerts]
    if len(result.main) == 1 or not flagged:
        return " ".join(
            audience.told(comparison.remark(alert)) for comparison in flagged for alert in comparison.alerts
        )
    named = zip(row_names(result, result.main), result.main, strict=True)
    names = listed(shortened([name for name, comparison in named if comparison.alerts]), 3)
    doubts = [f"{text}." for doubt, text in _DOUBTS.items() if doubt in flagged[0].doubts]
    return " ".join([f"There is doubt about {names}.", *doubts[:1]])


def _verdicts(answers: Answers) -> str:
    result, main = answers.scope, answers.scope.main
    if not main:
        return "Nothing has been measured yet."
    if answers.is_about_one:
        return sentence(result, answers.focus or main[0])
    if answers.onset and len(main) > MAX_LISTED and not answers.onset.release.failure:
        return _onset(answers, answers.onset)
    blamed = {side_name(result, c, "baseline") if c.failure and c.failure.side == "baseline" else "" for c in main}
    if len(blamed) == 1 and "" not in blamed and result.verdict == "failed":
        return f"Nothing could be compared: the baseline, {blamed.pop()}, could not be run."
    names = dict(zip(map(id, main), row_names(result, main, names_leads=False), strict=True))
    baselines = {side_name(result, c, "baseline") for c in main if c.step >= 0}
    against = f"Against {baselines.pop()}, " if len(baselines) == 1 else ""
    if result.is_sweep or len(main) > 12:
        candidates = {side_name(result, c, "candidate") for c in main}
        states = Counter(answers.state(comparison) for comparison in main)
        parts = [f"{n:,} {_plural(word) if n > 1 else word}" for word in ORDER if (n := states[word])]
        where = f"on {candidates.pop()} " if len(candidates) == 1 else ""
        where += f"{against.lower()[:1]}{against[1:-2]}"
        return f"Of {count(len(main), 'comparison')} {where}: {listed(parts, len(ORDER))}."
    groups = {word: [comparison for comparison in main if answers.state(comparison) == word] for word in ORDER}
    return (
        against
        + "; ".join(_clause(word, group, [names[id(c)] for c in group]) for word, group in groups.items() if group)
        + "."
    )


def _onset(answers: Answers, onset: Onset) -> str:
    result, after = answers.scope, onset.after
    new, old = (side_name(result, onset.release, which) for which in ("candidate", "baseline"))

    def named(comparisons: list[Comparison]) -> str:
        return listed(shortened([new, *(side_name(result, c, "candidate") for c in comparisons)])[1:], 3)

    is_first = not any(comparison.verdict == "regressed" for comparison in onset.before)
    lead = "The regression appears in" if is_first else "The largest rise comes with"
    text = f"{lead} {new}, which {_change(onset.release)} {shortened([new, old])[1]}."
    fixed = [place for place, c in enumerate(after) if answers.fix_statuses.get(id(c)) == "fixed"]
    slow = [comparison for comparison in after[fixed[0] if fixed else 0 :] if comparison.verdict == "regressed"]
    if fixed:
        again = f", but {named(slow)} regressed again" if slow else ""
        return f"{text} It is fixed in {named([after[fixed[0]]])}{again}."
    return f"{text} It is still there in {named(slow[-1:])}." if slow else text


def _plural(state: str) -> str:
    return state.replace("seems", "seem")


def _clause(verdict: str, group: list[Comparison], names: list[str]) -> str:
    subject = listed(shortened(names))
    if verdict.startswith("seems"):
        verdict = _plural(verdict) if len(group) > 1 else verdict
    elif verdict not in ("regressed", "improved", "failed"):
        return f"{subject} {'are' if len(group) > 1 else 'is'} {verdict}"
    if len({comparison.metric for comparison in group}) > 1 or group[0].metric == "growth":
        metrics = dict.fromkeys(METRIC_NAMES[comparison.metric] for comparison in group)
        return f"{subject} {verdict} (in {listed(list(metrics))})"
    ratios = sorted(comparison.ratio for comparison in group if comparison.ratio)
    size = " to ".join(dict.fromkeys(times(ratio) for ratio in (*ratios[:1], *ratios[-1:])))
    return f"{subject} {verdict} ({size} the {METRIC_NAMES[group[0].metric]})" if size else f"{subject} {verdict}"
