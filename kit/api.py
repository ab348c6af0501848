"""The Python frontend: the functions that users call, and the features that they come with."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from jinja2 import TemplateError

from kit.base import places
from kit.base.errors import InputError, RegressionError, RunError, suggest
from kit.base.files import naming_a_full_disk
from kit.engine import device_selection
from kit.engine.workers.folders import chosen_folder
from kit.envs.indexes import Indexes
from kit.envs.prepared import SideError
from kit.features.causes.follow_up import CauseFollowUp, added_by_module
from kit.features.causes.section import CauseSection
from kit.features.commands.reader import CommandReader
from kit.features.fixes.follow_up import FixFollowUp
from kit.features.fixes.section import FixSection
from kit.features.leaks.follow_up import LeakFollowUp
from kit.features.leaks.section import LeakSection
from kit.features.lockfiles.reader import LockFileReader
from kit.features.projects.follow_up import PatchFollowUp
from kit.features.projects.reader import ProjectReader
from kit.features.reruns.section import RerunSection
from kit.features.roles.section import RoleSections
from kit.features.scripts.reader import ScriptReader
from kit.features.search.follow_up import EndsReader, SearchFollowUp
from kit.features.search.section import SearchSection
from kit.features.signals.section import SignalSections
from kit.features.suites.reader import SuiteReader
from kit.features.sweeps.section import SweepSection
from kit.features.work.follow_up import WorkFollowUp, count_work
from kit.features.work.section import WorkSection
from kit.inputs import attachments, workloads
from kit.model import frontend, gate
from kit.model import result as stored
from kit.model.frontend import format_option
from kit.model.gate import FailOn
from kit.model.options import OPTIONS, Options
from kit.model.plan import Plan, Reported, Step
from kit.model.remark import Note
from kit.model.section import Section
from kit.model.settings import Settings
from kit.model.workload import Workload
from kit.pipeline import loading, stages
from kit.pipeline.features import Features, FollowUp, Reader
from kit.pipeline.planning import ROLES, Params, SideSource, cases_of, repeat_command, steps_for
from kit.pipeline.run import Finding
from kit.pipeline.store import CELL_VARIABLE, PLAN_ONLY_VARIABLE, Out
from kit.report import exports, job_summary, pages
from kit.report.text import plain_text
from kit.report.view import View
from kit.report.watchers import watched

if TYPE_CHECKING:
    import pandas

_FILE_READERS: list[Reader] = [
    LockFileReader(),
]
# Each of these imports the rest of its feature only when a run needs it.
FEATURES = Features(
    readers=[
        CommandReader(),
        ProjectReader(_FILE_READERS),
        SuiteReader(),
        ScriptReader(),
        *_FILE_READERS,
        EndsReader(),
    ],
    follow_ups=[
        SearchFollowUp(profile=added_by_module),
        LeakFollowUp(),
        WorkFollowUp(),
        CauseFollowUp(),
        PatchFollowUp(),
        FixFollowUp(),
    ],
    sections=[
        RerunSection(),
        SearchSection(),
        SweepSection(),
        LeakSection(),
        CauseSection(),
        WorkSection(),
        FixSection(),
        RoleSections(),
        SignalSections(),
    ],
    count=count_work,
)

# A file, a folder or a function, or whatever else a reader knows.
WorkloadSource = Any
Function = TypeVar("Function", bound=Callable[..., Any])


class Inputs(Options, total=False):
    """`params` holds the arguments of `setup`, `cases` makes a sweep of such, and `arguments` go to a script."""

    params: Params | None
    cases: Sequence[Params] | None
    arguments: Sequence[str]


class Result(stored.Result):
    """A stored result that can show itself: as text when it is printed, and as a report in a notebook."""

    @classmethod
    def of(cls, data: stored.Result) -> Self:
        result = cls.model_construct(**dict(data))
        result._folder = data.folder
        return result

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return one row for each metric of each comparison."""
        import pandas

        return pandas.DataFrame(exports.rows(self))

    def __repr__(self) -> str:
        return plain_text(view_of(self))

    __str__ = __repr__

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return notebook_output(self, (*pages.OPENING, "rerun", "since", "cause"))


class Interrupted(KeyboardInterrupt):
    """The run was stopped. `result` has what was measured, and is stored."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"Stopped. What was measured is in {result.folder}.")
        self.result = result


# The function's name is that of its sections.
Author = Callable[[Result], Section | Iterable[Section] | None]


class _OwnSections(FollowUp):
    def __init__(self, authors: Sequence[Author]) -> None:
        self.authors = authors

    def conclude(self, result: stored.Result) -> Iterator[Finding]:
        for author in self.authors:
            try:
                written = author(Result.of(result)) or []
                own = [Section.model_validate(one) for one in ([written] if isinstance(written, Section) else written)]
                yield Finding(result, "sections", result.sections | {author.__name__: own})
            except Exception as error:
                # The measurements outlive a mistake in a section.
                note = f"The section {author.__name__} could not be made. {type(error).__name__}: {error}"
                yield Finding(result, "notes", [*result.notes, note])


def view_of(result: stored.Result) -> View:
    return View(result, FEATURES.sections)


def notebook_output(result: stored.Result, sections: Sequence[str]) -> dict[str, Any]:
    """The data rides along, so that `kit report` can make a page from the notebook alone."""
    data = result.public()
    view = view_of(stored.Result.model_validate(data))
    return {"text/html": pages.fragment(view, sections), "text/plain": plain_text(view), stored.MIME_TYPE: data}


def read_workload(source: WorkloadSource, settings: Settings, arguments: Sequence[str] = ()) -> Workload:
    if settings.metric == "growth" and settings.once:
        once = format_option("once", True)
        raise InputError(f"Growth shows only over many calls. Leave out {once}, or change the metric.")
    if settings.is_counted and (settings.command or settings.ranks > 1):
        other = format_option("command") if settings.command else format_option("ranks")
        raise InputError(f"Work is counted in one process only. Give a script, and leave out {other}.")
    readings = (reader.workload(source, settings, arguments) for reader in FEATURES.readers)
    workload = next(filter(None, readings), None) or workloads.read(source, settings, arguments)
    if settings.step and (workload.lines or not workload.runs_whole):
        raise InputError(
            f"{format_option('step')} names the step of a flat script or a command, and {workload.name} "
            f"{'has lines to time' if workload.lines else 'already says what to time'}. Leave one out."
        )
    return workload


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
    workload: WorkloadSource,
    baseline: SideSource,
    *candidates: SideSource | None,
    bisect: bool = False,
    role: str = "main",
    title: str = "",
    notes: Sequence[Note] = (),
    reported: Sequence[Params] = (),
    **options: Unpack[Inputs],
) -> Plan:
    """Describe a comparison without running it. Plans add up with `+`, and `kit.run` carries one out."""
    params, cases, arguments = options.pop("params", None), options.pop("cases", None), options.pop("arguments", ())
    if role in ROLES and role != "main" and not options.get("metric"):
        # The sections that show these roles are about time.
        options["metric"] = "time"
    settings = Settings.of(options)
    if not os.environ.get(PLAN_ONLY_VARIABLE):
        device_selection.offered(settings.device)
        chosen_folder(settings)
    Indexes.of(settings)
    sides = [side for side in (baseline, *candidates) if side is not None]
    if settings.command and workload is not None:
        # A command stands in place of the workload, so the first argument is a side.
        workload, sides = None, [workload, *sides]
    if not isinstance(workload, Workload):
        workload = read_workload(workload, settings, arguments)
    workload = attachments.attach(workload, settings.attach)
    full_cases = cases_of(params or {}, [{}] if cases is None else cases, settings.sweep or {})
    shared = {"settings": settings, "bisect": bisect, "role": role, "depth": ROLES.get(role, "outputs")}
    steps = steps_for(workload, sides, full_cases, **shared)
    command = repeat_command("bisect" if bisect else "compare", steps)
    figures = [Reported(**figure) for figure in reported]
    swaps = [
        f"In the script, {new} stands in for {old}." for old, _, new in (s.partition("=") for s in settings.replace)
    ]
    notes = [*notes, *swaps, *workload.notes]
    return Plan(steps=steps, title=title, notes=notes, reported=figures, command=command, front=frontend.current())


def run(plan: Plan, out: Out = None, sections: Sequence[Author] = ()) -> Result:
    """Carry out a plan, and store its result and report in `out`: by default, a new folder under `outputs/`.

    Each of `sections` is a function from the result to a `kit.Section`, which the report then has.
    """
    for step in plan.steps:
        if step.role not in ROLES and not sections:
            raise InputError(f"No section would show the role {step.role}. {suggest(step.role, ROLES)}")
    return run_with(plan, out, _OwnSections(sections))


def run_with(plan: Plan, out: Out, follow_up: FollowUp, *readers: Reader) -> Result:
    """Carry out a plan with one more follow-up than usual. Any `readers` are asked before the usual ones."""
    features = replace(FEATURES, readers=[*readers, *FEATURES.readers], follow_ups=[*FEATURES.follow_ups, follow_up])
    with watched(), naming_a_full_disk(*places.in_use()):
        if os.environ.get(PLAN_ONLY_VARIABLE):
            stages.only_install(plan, features)
            # papermill takes this as the notebook's end.
            raise SystemExit(0)
        result = Result.of(stages.carry_out(plan, out, features))
    if not result.complete:
        raise Interrupted(result)
    return result


def load(source: str | os.PathLike[str]) -> Result:
    """Open a run's folder, its `result.json` or `report.html`, or a notebook that showed a result."""
    return Result.of(loading.load(source))


def load_checked(source: str | os.PathLike[str]) -> Result:
    """Open a result, and refuse one that cannot be rendered."""
    result = load(source)
    try:
        pages.page(view_of(result)), str(result)
    except (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError, TemplateError) as error:
        raise InputError(f"{source} is damaged: its parts do not fit together ({error!r}).") from None
    return result


def device_for(step: Step) -> str:
    """Build a step's environments, and return the device that it would run on."""
    with watched(), FEATURES.environments() as environments, contextlib.suppress(SideError):
        return environments.choose_device(step).device
    return device_selection.offered(step.settings.device)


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
    bad: SideSource | None = None,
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
    if len(fixes) + bool(options.get("command") and workload is not None) == 0:
        raise InputError("There is no fix to verify. Give the good side, the bad side, and at least one fix.")
    outcomes = gate.outcomes(check, fail_on)
    whole = plan(workload, good, bad, *fixes, **options)
    first, *rest = whole.steps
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
        job_summary.append(view_of(result), remark)
    return status, remark
