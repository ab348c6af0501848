"""The functions that users call."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack

from kit.base import places
from kit.base.errors import InputError, RegressionError, RunError, suggest
from kit.base.files import naming_a_full_disk
from kit.bench import placement
from kit.bench.folders import chosen_folder
from kit.envs.indexes import Indexes
from kit.inputs import attachments, workloads
from kit.inputs.scripts import WorkloadSource
from kit.model import front, gate
from kit.model.gate import FailOn
from kit.model.options import OPTIONS, Options
from kit.model.plan import Depth, Plan, Reported
from kit.model.result import Result
from kit.model.settings import Settings
from kit.model.workload import Workload
from kit.report import job_summary, studies
from kit.report.watchers import watched
from kit.runs import runner, suites
from kit.runs.steps import Params, SideSource, repeat_command, steps_for
from kit.runs.store import CELL_VARIABLE, PLAN_ONLY_VARIABLE, Out

# A notebook's own role is measured as far as its outputs.
ROLES: dict[str, Depth] = {"main": "cause", "remedy": "outputs", "share": "profile"}
ROLES |= dict.fromkeys(("scaling", "implementation", "change", "probe"), "verdict")

Function = TypeVar("Function", bound=Callable[..., Any])


class Inputs(Options, total=False):
    """`params` holds the arguments of `setup`, `cases` makes a sweep of such, and `arguments` go to a script."""

    params: Params | None
    cases: Sequence[Params] | None
    arguments: Sequence[str]


def lists_options(function: Function) -> Function:
    """Editors complete the options from `Unpack`. A notebook's kernel reads the signature instead."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    listed = [rest.replace(name=n, kind=rest.KEYWORD_ONLY, default=o.default) for n, (_, o) in OPTIONS.items()]
    untyped = [parameter.replace(annotation=rest.empty) for parameter in (*own, *listed, rest)]
    function.__signature__ = signature.replace(parameters=untyped)  # type: ignore[attr-defined]
    return function


@lists_options
def plan(
    workload: WorkloadSource | Workload,
    baseline: SideSource,
    *candidates: SideSource,
    bisect: bool = False,
    role: str = "main",
    title: str = "",
    notes: Sequence[str] = (),
    reported: Sequence[Params] = (),
    **options: Unpack[Inputs],
) -> Plan:
    """Describe a comparison without running it. Plans add up with `+`, and `kit.run` carries one out.

    For a suite, this builds the sides and imports its files, since only they can say which benchmarks there are.
    """
    params, cases, arguments = options.pop("params", None), options.pop("cases", None), options.pop("arguments", ())
    if role in ROLES and role != "main" and not options.get("metric"):
        # The sections that show these roles are about time.
        options["metric"] = "time"
    settings = Settings.of(options)
    if not os.environ.get(PLAN_ONLY_VARIABLE):
        placement.offered(settings.device)
        chosen_folder(settings)
    Indexes.of(settings)
    if not isinstance(workload, Workload):
        workload = workloads.read(workload, settings, arguments)
    workload = attachments.attach(workload, settings.attach)
    full_cases = [{**(params or {}), **case} for case in ([{}] if cases is None else cases)]
    shared = {"settings": settings, "bisect": bisect, "role": role, "depth": ROLES.get(role, "outputs")}
    steps = steps_for(workload, [baseline, *candidates], full_cases, **shared)
    command = repeat_command("bisect" if bisect else "compare", steps)
    figures = [Reported(**figure) for figure in reported]
    swaps = [
        f"In the script, {new} stands in for {old}." for old, _, new in (s.partition("=") for s in settings.replace)
    ]
    notes = [*notes, *swaps, *workload.notes]
    if workload.form == "suite":
        with watched():
            steps, chosen = suites.with_cases(steps)
        notes += chosen
        if bisect:
            suites.check_single(steps, "A bisection")
    return Plan(steps=steps, title=title, notes=notes, reported=figures, command=command, front=front.current())


def run(plan: Plan, out: Out = None, sections: Sequence[studies.Author] = ()) -> Result:
    """Carry out a plan, and store its result and report in `out`: by default, a new folder under `outputs/`.

    Each of `sections` is a function from the result to a `kit.Section`, which the report then has.
    """
    for step in plan.steps:
        if step.role not in ROLES and not sections:
            raise InputError(f"No section would show the role {step.role}. {suggest(step.role, ROLES)}")
    with watched(), naming_a_full_disk(*places.in_use()):
        if os.environ.get(PLAN_ONLY_VARIABLE):
            runner.build_environments(plan)
            # papermill takes this as the notebook's end.
            raise SystemExit(0)
        return runner.run(plan, out, lambda result: studies.add_sections(result, sections))


@lists_options
def compare(
    workload: WorkloadSource,
    baseline: SideSource,
    *candidates: SideSource,
    out: Out = None,
    check: bool = False,
    fail_on: FailOn = None,
    **options: Unpack[Inputs],
) -> Result:
    """Measure a workload on each candidate against the baseline. The options are those of `kit compare`.

    With `check`, a regression or a failed side raises, after the report is written. `fail_on` lists what else does.
    """
    outcomes = gate.outcomes(check, fail_on)
    return checked(run(plan(workload, baseline, *candidates, **options), out), outcomes)


@lists_options
def bisect(
    workload: WorkloadSource,
    good: SideSource,
    bad: SideSource,
    *,
    out: Out = None,
    check: bool = False,
    fail_on: FailOn = None,
    **options: Unpack[Inputs],
) -> Result:
    """Find the first bad release or commit between two sides, or the one with the fix. Options as for `compare`."""
    outcomes = gate.outcomes(check, fail_on)
    return checked(run(plan(workload, good, bad, bisect=True, **options), out), outcomes)


@lists_options
def verify(
    workload: WorkloadSource,
    good: SideSource,
    bad: SideSource,
    *fixes: SideSource,
    out: Out = None,
    check: bool = False,
    fail_on: FailOn = None,
    **options: Unpack[Inputs],
) -> Result:
    """Say whether each of `fixes` removes the slowdown of `bad`. With `check`, anything but `fixed` raises."""
    if not fixes:
        raise InputError("There is no fix to verify. Give the good side, the bad side, and at least one fix.")
    outcomes = gate.outcomes(check, fail_on)
    whole = plan(workload, good, bad, *fixes, **options)
    first, *rest = whole.steps
    if first.workload.form == "suite":
        suites.check_single(whole.steps, "A check of a fix")
    whole.steps = [first, *(step.model_copy(update={"fixes": first.candidate.label}) for step in rest)]
    whole.command = repeat_command("verify", whole.steps)
    return checked(run(whole, out), outcomes)


def checked(result: Result, fail_on: Sequence[str]) -> Result:
    if not fail_on:
        return result
    status, remark = announce(result, fail_on)
    if status:
        raise (RegressionError if status == 1 else RunError)(f"{result}\n{remark}")
    return result


def announce(result: Result, fail_on: Sequence[str]) -> tuple[int, str]:
    """Tell the CI job, if this is one. Return the exit status, and what the gate says if there is a gate."""
    status = result.exit_status(fail_on=fail_on)
    tripped = [outcome for outcome in result.outcomes() if outcome in fail_on]
    remarks = {
        0: f"The gate passes. It would fail on: {', '.join(fail_on)}.",
        1: f"The gate fails on: {', '.join(tripped)}.",
        3: "The gate fails, because something could not be run.",
    }
    remark = remarks[status] if fail_on else ""
    # A matrix has one summary, of all its cells.
    if not os.environ.get(CELL_VARIABLE):
        job_summary.append(result, remark)
    return status, remark
