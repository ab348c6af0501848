"""The one way through: plan, environments, measure and judge, follow-ups, store, render."""

import contextlib
from pathlib import Path

from kit.engine import device_selection
from kit.envs.prepared import SideError
from kit.model.plan import Plan
from kit.model.result import Result
from kit.pipeline import publishing, requirements, store
from kit.pipeline.announcing import Announcer
from kit.pipeline.environments import Environments
from kit.pipeline.features import Features
from kit.pipeline.planning import verifying
from kit.pipeline.run import Run


def carry_out(plan: Plan, out: store.Out, features: Features) -> Result:
    """Return the result, as it is stored in `out`. After an interrupt it is not `complete`."""
    name = Path(plan.steps[0].workload.name).stem if plan.steps else "run"
    with store.claim(out, name) as folder, features.environments() as environments:
        result = store.new_result(plan, plan.digest())
        earlier = store.earlier(folder, result)
        publishing.protect(folder, features.sections)
        result.plan = _completed(plan, environments, features)
        run = Run(result, folder, environments, earlier, features.count)
        try:
            _build_environments(run)
            _measure_steps(run, features)
            result.complete = True
        except KeyboardInterrupt:
            if not result.comparisons:
                raise
        finally:
            run.end_workers()
        return finish(result, folder, features)


def finish(result: Result, folder: Path, features: Features) -> Result:
    """Add the follow-ups' conclusions, store the result, and render its report."""
    for follow_up in features.follow_ups:
        for finding in follow_up.conclude(result):
            finding.add()
    return publishing.publish(result, folder, features.sections)


def only_install(plan: Plan, features: Features) -> None:
    """Build all that a plan is known to need. A side that will not install fails when it is measured."""
    with features.environments() as environments:
        for step in _completed(plan, environments, features).steps:
            with contextlib.suppress(SideError):
                environments.prepare(requirements.inferred(step, environments)[0])


def _completed(plan: Plan, environments: Environments, features: Features) -> Plan:
    """Return a copy, with what the readers add."""
    for reader in features.readers:
        plan = reader.complete(plan, environments)
    steps = [step.model_copy(update={"index": index}) for index, step in enumerate(plan.steps)]
    return plan.model_copy(update={"steps": steps})


def _build_environments(run: Run) -> None:
    """Bad input anywhere in the plan stops the run before anything is measured."""
    steps = run.result.plan.steps
    for step in steps:
        device_selection.offered(step.settings.device)
        # A side that cannot be installed fails its own comparisons, when they are measured.
        with contextlib.suppress(SideError):
            steps[step.index], notes = requirements.inferred(step, run.environments)
            run.note(*notes)
            run.environments.choose_device(steps[step.index])
        run.expect(step)


def _measure_steps(run: Run, features: Features) -> None:
    bad, announcer = None, Announcer(run, features.sections)
    for step in run.result.plan.steps:
        measured = run.begin(verifying(step, bad) if step.fixes and bad else step)
        bad = bad if step.fixes else measured.comparison
        announcer.verdict(measured)
        for follow_up in features.follow_ups:
            findings = 0
            for finding in follow_up.follow(run, run.subject or measured):
                finding.add()
                run.save()
                findings += 1
            if findings:
                announcer.findings(run.subject or measured)
        run.end_step()
