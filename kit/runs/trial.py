"""Measure and diagnose one step on a bench, and write what is found into its comparisons."""

import contextlib
from collections.abc import Callable

from kit.base import progress
from kit.base.errors import InputError
from kit.base.figures import count, span, times
from kit.bench import alerts, doubts
from kit.bench.advice import advise
from kit.bench.bench import Bench
from kit.bench.pairing import Pairing
from kit.bench.regions import ScriptSeries
from kit.bench.sampling import Sampler, Settled
from kit.bench.series import Series
from kit.diagnose.agreement import Agreement, check_outputs, differ, needs_witness
from kit.diagnose.explaining import Diagnosis, explain
from kit.envs.preparing import Prepared, SideError
from kit.model.comparison import Comparison, Failure, Which
from kit.model.front import spell
from kit.model.plan import Step
from kit.model.result import Result
from kit.report.regions import name
from kit.runs import regions
from kit.runs.store import Saver

EXPLAINED_PER_SWEEP = 3


def measure(
    step: Step,
    prepared: dict[Which, Prepared],
    device: str,
    comparisons: list[Comparison],
    settled: Settled,
    save: Saver | None = None,
) -> dict[str, Diagnosis]:
    """Return the diagnoses, by their comparisons' keys. An experiment has no result to `save` to."""
    result = save.result if save else None
    conditions = doubts.Conditions.now()
    generation = max((pair.generation for each in comparisons for pair in each.pairs), default=0)
    bench = Bench(step, prepared, device, generation)
    with contextlib.closing(bench):
        cases = {Pairing(bench, _series(comparison, step)): comparison for comparison in comparisons}

        def take(pairing: Pairing, measure_pair: Callable[[], None]) -> None:
            try:
                measure_pair()
            except SideError as error:
                error.failure.advice = error.failure.advice or advise(error.failure, step, prepared)
                _fail(cases, pairing, error.failure)
            else:
                _record(cases[pairing], pairing)
                if pairing.outputs_differ is None and step.depth in ("cause", "outputs"):
                    pairing.outputs_differ = differ(pairing)
            _judged(step, pairing, cases[pairing], result)
            leading = regions.leader(result, cases[pairing]) if result else cases[pairing]
            progress.observer().measured(cases[pairing].key, _progress_line(leading), leading.deciding)
            if save:
                save()

        if step.depth == "profile":
            settled = _has_pair
        if save:
            progress.status(_announcement(step))
        bench.compile_imports()
        Sampler(list(cases), step.settings.budget, take, settled).run()
        pending = {pairing: comparison for pairing, comparison in cases.items() if not comparison.done}
        for pairing, comparison in pending.items():
            if not comparison.failure:
                _record(comparison, pairing)
        judged = {pairing: _judged(step, pairing, each, result) for pairing, each in pending.items()}
        diagnoses = _explain(step, {pairing: each for group in judged.values() for pairing, each in group.items()})
        for whole, group in judged.items():
            agreement = _agreement(whole, pending[whole])
            for pairing, comparison in group.items():
                _conclude(comparison, pairing, agreement)
                comparison.warnings = list(doubts.about(comparison, pairing, conditions))
    return diagnoses


def _judged(step: Step, pairing: Pairing, comparison: Comparison, result: Result | None) -> dict[Pairing, Comparison]:
    """Return what gets a verdict: the comparison itself or, where they decide, its script's regions."""
    if result is None or not isinstance(pairing.series, ScriptSeries):
        return {pairing: comparison}
    parts = [] if comparison.failure else regions.comparisons(comparison, pairing.series, step.role)
    regions.put(result, comparison, [each for each, _ in parts], step.role)
    return {pairing.about(series): each for each, series in parts} or {pairing: comparison}


def _has_pair(series: Series) -> bool:
    """One pair is enough to size a profile."""
    return bool(series.pairs)


def refutes_claims(comparison: Comparison, step: Step) -> bool:
    is_judged = step.claimed and comparison.case in step.cases and comparison.pairs
    return bool(is_judged) and not _series(comparison, step).open_claims()


def _series(comparison: Comparison, step: Step) -> Series:
    kept = {
        field: getattr(comparison, field)
        for field in ("case", "metric", "margin", "alpha", "horizon", "extensions", "method")
    }
    kept |= {"pairs": list(comparison.pairs), "closed": comparison.done, "region": step.region}
    if step.claimed:
        kept["claimed"] = step.claimed[step.cases.index(comparison.case)]
    if step.region or not step.workload.runs_whole or step.settings.metric != "time":
        return Series(**kept)
    known = [each.region for each in comparison.regions]
    return ScriptSeries(**kept, regions=known, regions_decide=step.workload.form == "regions")


def _record(comparison: Comparison, pairing: Pairing) -> None:
    series, device = pairing.series, pairing.devices.get("candidate", comparison.device)
    if comparison.pairs and device != comparison.device:
        raise InputError(
            f"The earlier pairs of {comparison.candidate} ran on {comparison.device} and this one on {device}, "
            f"and the two cannot be mixed. Change {spell('out')}."
        )
    comparison.pairs, comparison.method, comparison.alpha = list(series.pairs), series.method, series.alpha
    comparison.metrics, comparison.verdict = series.metrics, series.verdict
    if isinstance(series, ScriptSeries):
        comparison.verdict, comparison.regions = comparison.deciding.verdict, regions.figures(series)
    comparison.horizon = series.horizon
    comparison.why_apart = pairing.why_apart or pairing.bench.why_apart or comparison.why_apart
    comparison.imported |= pairing.imported
    comparison.device = device
    comparison.timelines |= pairing.timelines


def _fail(cases: dict[Pairing, Comparison], pairing: Pairing, failure: Failure) -> None:
    # Every case has the same imports.
    affected = list(cases) if failure.phase == "imports" else [pairing]
    for each in affected:
        each.series.closed = True
        if not cases[each].done:
            cases[each].fail(failure)


def _explain(step: Step, cases: dict[Pairing, Comparison]) -> dict[str, Diagnosis]:
    diagnoses: dict[str, Diagnosis] = {}
    is_alone = len(step.cases) == 1
    measured = {pairing: each for pairing, each in cases.items() if each.pairs and not each.failure}
    to_explain = list(measured) if step.depth == "profile" else []
    if step.depth == "cause" and step.settings.explain:
        regressed = [pairing for pairing in measured if pairing.series.verdict == "regressed"]
        to_explain = sorted(regressed, key=lambda pairing: -(pairing.series.ratio or 0))
    # Of a script's regions, only the one that changed most.
    for pairing in to_explain[: 1 if is_alone else EXPLAINED_PER_SWEEP]:
        if is_alone and needs_witness(pairing):
            # The profile's warm-up call then doubles as the check in a new interpreter.
            pairing.bench.retire_parents()
        found = measured[pairing]
        found.suspects, found.explanation, diagnosis = explain(pairing)
        diagnoses |= {found.key: diagnosis} if diagnosis else {}
    return diagnoses


def _agreement(pairing: Pairing, comparison: Comparison) -> Agreement | None:
    step = pairing.bench.step
    is_due = comparison.pairs and not comparison.failure and step.depth in ("cause", "outputs")
    return check_outputs(pairing, len(step.cases) == 1) if is_due else None


def _conclude(comparison: Comparison, pairing: Pairing, agreement: Agreement | None) -> None:
    """Let the verdict stand, unless an alert voids it."""
    if comparison.failure or not comparison.pairs:
        return
    bench = pairing.bench
    is_new = any(side.is_new for side in bench.prepared.values())
    found = list(alerts.about(comparison, is_new, pairing.turns.has_helpers))
    if comparison.region and pairing.unseen:
        found.append(alerts.Alert(pairing.unseen, ("unchanged", "improved")))
    if agreement:
        comparison.outputs, comparison.outputs_detail, comparison.notes, lapses = agreement
        if lapses:
            text = f"Later calls on {comparison.label(lapses)} do not return what its first call did."
            found.append(alerts.skipping_work(lapses, text))
    comparison.alerts = [alert.text for alert in found]
    comparison.withheld = comparison.budget_to_settle = None
    if any(comparison.verdict in alert.voids for alert in found):
        comparison.withheld, comparison.verdict = comparison.verdict, "inconclusive"
        comparison.deciding.verdict = "inconclusive"
    elif comparison.verdict == "inconclusive":
        comparison.budget_to_settle = pairing.series.budget_to_settle()


def _announcement(step: Step) -> str:
    what = f"{len(step.cases)} cases of " if len(step.cases) > 1 else ""
    ranks = f" at {step.settings.ranks} ranks" if step.settings.ranks > 1 else ""
    return f"Measuring {what}{step.candidate.label} against {step.baseline.label}{ranks}"


def _progress_line(comparison: Comparison) -> str:
    metric = comparison.deciding
    case = ", ".join(value[-40:] for value in comparison.case.values() if value and isinstance(value, str))
    case = name(comparison.region) if comparison.region else case
    state = f"{count(metric.pairs, 'pair')}, {times(metric.ratio)} ({span(metric)})"
    return f"{comparison.candidate}{f' [{case}]' if case else ''}: {'failed' if comparison.failure else state}"
