"""The experiments that look for a regression's cause, in their order."""

from collections.abc import Iterator

from kit.base import progress
from kit.engine.experiment import Judged
from kit.features.causes import oversubscription
from kit.features.causes.diagnosis import Diagnosis
from kit.features.causes.reverts.proving import Prover
from kit.model.comparison import Comparison
from kit.model.findings import Explanation, OperatorScript, Proof
from kit.model.workload import Workload
from kit.pipeline.fix_trials import FixTrials
from kit.pipeline.run import Finding, Measured, Run

EXPLAINED_PER_SWEEP = 3
OPERATOR_SECONDS = 40.0


def explain(run: Run, measured: Measured) -> Iterator[Finding]:
    step, bad, diagnosis = measured.step, measured.comparison, None
    for case in _worth_profiling(measured):
        diagnosis, explanation = diagnose(measured, case)
        yield Finding(case.leading, "suspects", diagnosis.suspects() if diagnosis else [])
        yield Finding(case.leading, "explanation", explanation)
    run.end_workers()
    if len(measured.cases) > 1 or not measured.needs_cause or _is_told(bad):
        return
    # Ranks that crowd each other are the likelier cause, so that is tried first where there are several.
    if step.settings.ranks > 1:
        yield Finding(bad, "oversubscription", oversubscription.check(run, step, bad))
    is_known = bad.oversubscription is not None and bad.oversubscription.is_cause
    # One proof serves a run. Later releases that are slow too have most likely the same cause.
    if diagnosis and measured.needs_proof and not is_known and not any(map(_is_proven, run.result.main)):
        trials = FixTrials(run, step, bad)
        yield from _prove(diagnosis, trials)
        if not (bad.proof and bad.proof.patch):
            yield Finding(bad, "operator", _operator_script(diagnosis, trials))
    if step.settings.ranks == 1 and not _is_proven(bad):
        yield Finding(bad, "oversubscription", oversubscription.check(run, step, bad))


def diagnose(measured: Measured, case: Judged) -> tuple[Diagnosis | None, Explanation]:
    assert measured.experiment is not None
    try:
        diagnosis = Diagnosis(measured.experiment.runners[case.whole.key].about_leading_region())
        return diagnosis, diagnosis.explanation()
    except Exception as error:
        # The verdict stands without an explanation, whatever went wrong with it.
        return None, Explanation(summary=f"The cause could not be profiled. {str(error) or repr(error)}.")


def _worth_profiling(measured: Measured) -> list[Judged]:
    cases = [case for case in measured.cases if case.is_measured and not case.whole.done]
    if measured.step.depth != "profile":
        regressions = [case for case in cases if case.leading.verdict == "regressed" and not _is_told(case.leading)]
        cases = sorted(regressions, key=lambda case: -(case.leading.ratio or 0))
    return cases[:EXPLAINED_PER_SWEEP]


def _is_told(comparison: Comparison) -> bool:
    """Where both sides run the same code, a profile can add no suspect to a leak's holder."""
    has_holder = comparison.metric == "growth" and comparison.leak and comparison.leak.holders
    return bool(has_holder) and len(set(comparison.environments.values())) == 1


def _is_proven(comparison: Comparison) -> bool:
    return comparison.proof is not None and comparison.proof.status == "proven"


def _prove(diagnosis: Diagnosis, trials: FixTrials) -> Iterator[Finding]:
    prover = Prover(diagnosis.candidates, trials)
    try:
        candidates = diagnosis.candidates.in_order(diagnosis.functions, diagnosis.is_convincing, diagnosis.settings)
        proof = prover.prove(candidates) if candidates else None
    except KeyboardInterrupt:
        yield Finding(trials.bad, "proof", prover.best_so_far())
        raise
    except Exception as error:
        # The verdict stands without a proof, whatever went wrong with it.
        reason = f"The experiments failed. {str(error) or repr(error)}."
        proof = Proof(status="not shown", reason=reason, attempts=prover.attempts)
        proof = prover.best_so_far() or proof
    yield Finding(trials.bad, "proof", proof)
    yield Finding(trials.bad, "suspects", diagnosis.suspects(prover.refuted))
    yield Finding(trials.bad, "explanation", diagnosis.explanation(prover.refuted))


def _operator_script(diagnosis: Diagnosis, trials: FixTrials) -> OperatorScript | None:
    """Return a script that calls only the slower operator, if that script is itself slower on the bad side."""
    if not diagnosis.operator:
        return None
    name, source = diagnosis.operator
    progress.status(f"Measuring {name} alone")
    alone = {"workload": Workload(form="work", name="operator.py", source=source), "cases": ({},), "region": None}
    settings = trials.step.settings.model_copy(update={"once": False, "ranks": 1})
    step = trials.step.model_copy(update={**alone, "settings": settings, "figures": ("time",), "audit": "none"})
    trials.renew(max(OPERATOR_SECONDS, 3 * trials.start_seconds))
    comparison = trials.measure(step, trials.sides, lambda samples: samples.by_figures != "inconclusive")
    return (
        OperatorScript(name=name, source=source, **comparison.estimate) if comparison.verdict == "regressed" else None
    )
