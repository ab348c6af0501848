"""Explain a regression: profile it, rule thread oversubscription in or out, and prove a suspect by reverting it."""

from collections.abc import Iterator

from kit.engine.stopping import has_pair
from kit.model.plan import Step
from kit.pipeline.features import FollowUp
from kit.pipeline.run import Finding, Measured, Run


class CauseFollowUp(FollowUp):
    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        has_regression = any(case.leading.verdict == "regressed" for case in measured.cases)
        if (measured.needs_cause and has_regression) or measured.step.depth == "profile":
            from kit.features.causes.explaining import explain

            yield from explain(run, measured)


def added_by_module(run: Run, step: Step) -> dict[str, float]:
    """Profile a step, and return the cost that was added in each top-level module that either side imported."""
    from kit.features.causes.explaining import diagnose

    step = step.model_copy(update={"depth": "profile"})
    with run.trial(step, has_pair, run.environments.prepare(step), run.environments.device(step).device) as measured:
        diagnosis = diagnose(measured, measured.cases[0])[0] if measured.cases[0].is_measured else None
    return diagnosis.added_by_module() if diagnosis else {}
