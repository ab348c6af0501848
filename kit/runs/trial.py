"""Measure and diagnose one step on a bench, and write what is found into its comparisons."""

import contextlib
from collections.abc import Callable

from kit.base import progress
from kit.base.errors import InputError
from kit.base.figures import METRIC_NAMES, count, span, times
from kit.bench import doubts, machine
from kit.bench.advice import advise
from kit.bench.bench import Bench
from kit.bench.pairing import Pairing
from kit.bench.sampling import Sampler, Settled
from kit.bench.series import Series
from kit.diagnose.agreement import Agreement, check_outputs, differ, lapsing_side, needs_witness
from kit.diagnose.explaining import Diagnosis, explain
from kit.envs.preparing import Prepared, SideError
from kit.model.comparison import CURED_BY_TIME, SIDES, Comparison, Failure, Which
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
        cases = {Pairing(bench, _series(each, step), lapsing_side): each for each in comparisons}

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
            leading = _published(step, pairing, cases[pairing], result)[0]
            progress.observer().measured(cases[pairing].key, _progress_line(leading), leading.deciding)
            if save:
                save()

        if step.depth == "profile":
            settled = _has_pair
        if save:
            progress.status(_announcement(step))
        bench.compile_imports()
        sampler = Sampler(list(cases), step.settings.budget, take, settled)
        sampler.run()
        pending = {pairing: comparison for pairing, comparison in cases.items() if not comparison.done}
        for pairing, comparison in pending.items():
            if not comparison.failure:
                _record(comparison, pairing)
        published = {pairing: _published(step, pairing, each, result) for pairing, each in pending.items()}
        diagnoses = _explain(step, {pairing.about_leading_region(): group[0] for pairing, group in published.items()})
        for pairing, group in published.items():
            agreement = _agreement(pairing, pending[pairing])
            for comparison in group:
                if agreement:
                    comparison.outputs, comparison.outputs_detail, comparison.notes, _ = agreement
                needs_only_time = comparison.verdict == "inconclusive" and set(comparison.doubts) <= CURED_BY_TIME
                is_open = needs_only_time and comparison.pairs and comparison is group[0]
                comparison.budget_to_settle = sampler.budget_to_settle(pairing.series) if is_open else None
                comparison.warnings = list(doubts.about(comparison, pairing, conditions))
    return diagnoses


def _published(step: Step, pairing: Pairing, comparison: Comparison, result: Result | None) -> list[Comparison]:
    """Return what shows the verdict: the comparison itself, or its script's regions with the leading one first."""
    if result is None or not pairing.series.regions_decide:
        return [comparison]
    parts = regions.comparisons(comparison, pairing.series, step.role)
    regions.put(result, comparison, parts, step.role)
    return sorted(parts, key=lambda part: not part.leads) or [comparison]


def _has_pair(series: Series) -> bool:
    """One pair is enough to size a profile."""
    return bool(series.pairs)


def refutes_claims(comparison: Comparison, step: Step) -> bool:
    is_judged = step.claimed and comparison.case in step.cases and comparison.pairs
    return bool(is_judged) and not _series(comparison, step).open_claims()


def _series(comparison: Comparison, step: Step) -> Series:
    figures = step.deciding_figures
    audit = step.audit
    if step.depth == "profile" or step.settings.metric in ("first_call", "cmem", "gmem"):
        # These are read in a new process already, and no later call changes them.
        audit = "none"
    elif figures[0] == "growth":
        audit = "loops"
    return Series(
        **{name: getattr(comparison, name) for name in ("case", "margin", "alpha", "horizon", "extensions", "method")},
        figures=figures,
        pairs=list(comparison.pairs),
        loops=list(comparison.loops),
        audit=audit,
        loop_calls=step.loop_calls,
        counts_imports=step.settings.judges_memory,
        regions=[] if step.region else [each.region for each in comparison.regions],
        regions_decide=step.workload.form == "regions" and figures[0] == "time" and not step.region,
        cores=len(machine.cores()),
        labels={which: comparison.label(which) for which in SIDES},
        closed=comparison.done,
        region=step.region,
        claimed=step.claimed[step.cases.index(comparison.case)] if step.claimed else (),
    )


def _record(comparison: Comparison, pairing: Pairing) -> None:
    series, device = pairing.series, pairing.devices.get("candidate", comparison.device)
    if comparison.pairs and device != comparison.device:
        raise InputError(
            f"The earlier pairs of {comparison.candidate} ran on {comparison.device} and this one on {device}, "
            f"and the two cannot be mixed. Change {spell('out')}."
        )
    comparison.pairs, comparison.loops = list(series.pairs), list(series.loops)
    comparison.method, comparison.alpha, comparison.horizon = series.method, series.alpha, series.horizon
    for field, value in series.as_stored().items():
        setattr(comparison, field, value)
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
        regressed = [pairing for pairing, each in measured.items() if each.verdict == "regressed"]
        to_explain = sorted(regressed, key=lambda pairing: -(pairing.series.ratio or 0))
    for pairing in to_explain[:EXPLAINED_PER_SWEEP]:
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


def _announcement(step: Step) -> str:
    what = f"{len(step.cases)} cases of " if len(step.cases) > 1 else ""
    ranks = f" at {step.settings.ranks} ranks" if step.settings.ranks > 1 else ""
    return f"Measuring {what}{step.candidate.label} against {step.baseline.label}{ranks}"


def _progress_line(comparison: Comparison) -> str:
    metric = comparison.deciding
    case = ", ".join(value[-40:] for value in comparison.case.values() if value and isinstance(value, str))
    case = name(comparison.region) if comparison.region else case
    what = "" if comparison.metric == "time" else f"{METRIC_NAMES[comparison.metric]} "
    state = f"{count(metric.pairs, 'pair')}, {what}{times(metric.ratio)} ({span(metric)})"
    state += f", {count(len(comparison.loops), 'plain loop')}" if comparison.loops and not metric.plain else ""
    return f"{comparison.candidate}{f' [{case}]' if case else ''}: {'failed' if comparison.failure else state}"
