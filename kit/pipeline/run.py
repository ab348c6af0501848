"""A run in progress. The plan's steps and every follow-up measure through it, and it stores what they find."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kit.base import progress
from kit.base.digests import digest
from kit.base.errors import InputError
from kit.base.figures import count
from kit.engine.experiment import Experiment, Judged, new_comparison
from kit.engine.pairs.crowding import Crowded
from kit.engine.stopping import StopRule, has_pair, has_verdict
from kit.envs.prepared import SideError, Sides
from kit.model.comparison import Comparison
from kit.model.frontend import format_option
from kit.model.plan import Step
from kit.model.remark import Note, Remark
from kit.model.result import Result
from kit.pipeline import store
from kit.pipeline.advice import advise
from kit.pipeline.environments import Environments
from kit.pipeline.install_retry import InstallRetry, amended
from kit.pipeline.resuming import reopened
from kit.pipeline.thread_cap import ThreadCap
from kit.report.wording import status_lines

# Takes a step, its sides, its device and its unfinished cases, and yields each case once it is done.
Count = Callable[[Step, Sides, str, Sequence[Comparison]], Iterator[Comparison]]


class Measured(NamedTuple):
    """A step as it ran, with each of its cases."""

    step: Step
    cases: list[Judged]
    # It can start workers, as for a profile, until anything else is measured.
    # None if the step was done already, or could not be installed.
    experiment: Experiment | None = None

    @property
    def comparison(self) -> Comparison:
        """The comparison that shows the verdict of the first case."""
        return self.cases[0].leading

    @property
    def needs_cause(self) -> bool:
        """Say whether it has just been measured, and the user has asked why it regressed, if it did."""
        return self.experiment is not None and self.step.depth == "cause" and self.step.settings.explain

    @property
    def needs_proof(self) -> bool:
        """Say whether it is a lone regression that is worth further experiments."""
        has_regressed = len(self.cases) == 1 and self.comparison.verdict == "regressed" and not self.comparison.failure
        return self.needs_cause and has_regressed and self.step.settings.proof


class Finding(NamedTuple):
    """A value for one field of a comparison, or of the result."""

    about: Comparison | Result
    field: str
    value: Any

    def add(self) -> None:
        setattr(self.about, self.field, self.value)


class Run:
    def __init__(
        self,
        result: Result,
        folder: Path,
        environments: Environments,
        earlier: Result | None,
        count_work: Count | None = None,
    ) -> None:
        self.result = result
        self.folder = folder
        self.environments = environments
        self.save = store.Saver(result, folder)
        # What follow-ups are about: the plan's current step, until one of them measures a better one to explain.
        self.subject: Measured | None = None
        self._cases: dict[str, Judged] = {}
        self._open: Experiment | None = None
        self._count_work = count_work
        self._thread_cap = ThreadCap(earlier.comparisons if earlier else [])
        self._retry = InstallRetry(environments, may_simulate=result.plan.from_ticket and count_work is not None)
        if earlier:
            result.started, result.environments = earlier.started, earlier.environments
            self._cases = reopened(earlier, result.plan)
            self._store()
            progress.status(f"Carrying on from what {folder} already holds")

    def note(self, *notes: Note) -> None:
        self.result.notes += [note for note in notes if note not in self.result.notes]

    def expect(self, step: Step, tag: str = "") -> list[str]:
        """Give each case of a step its place in the result, and return their keys."""
        step, keys = self._thread_cap.applied(step), []
        for case in step.cases:
            key = digest(
                step.index, step.role, tag, step.baseline.label, step.candidate.label, case, *step.candidate.only
            )
            new = new_comparison(step, case, key)
            whole = self._cases.setdefault(key, Judged(new)).whole
            if whole.threads != new.threads and not whole.done:
                # Samples with another number of threads cannot be added to.
                self._cases[key] = Judged(new)
            # A stored result may be a scrubbed one, and the workers need the real values.
            whole.case, whole.region = new.case, new.region
            keys.append(key)
        self._store()
        return keys

    def begin(self, step: Step, tag: str = "") -> Measured:
        """Measure a step and store it, as the subject of the follow-ups to come. It is `done` only after them."""
        self.end_step()
        until, cap = has_pair if step.depth == "profile" else has_verdict, self._thread_cap
        try:
            measured = self._with_retries(*cap.watching(step, until), tag)
            # What follows from this step is not watched.
            measured = measured._replace(step=measured.step.model_copy(update={"may_be_capped": False}))
        except Crowded as crowded:
            cap.threads = crowded.threads
            progress.status(f"The machine is busy, so each side gets {count(cap.threads, 'thread')}")
            measured = self._with_retries(step, until, tag)
        self.subject = self._with_retries(step, until, tag) if cap.lift_if_quiet(self.result.main) else measured
        return self.subject

    def end_step(self) -> None:
        if subject := self.subject:
            self.subject = None
            self._complete(subject)

    def compare(self, step: Step, until: StopRule = has_verdict) -> Comparison:
        """Measure a step that supports the subject, and store it. A resumed run does not measure it again."""
        measured = self._with_retries(step, until, tag="")
        self._complete(measured)
        return measured.comparison

    @contextlib.contextmanager
    def trial(self, step: Step, until: StopRule, sides: Sides, device: str) -> Iterator[Measured]:
        """Measure a step of one case without storing it. `sides` need not be its own: one may be an altered copy."""
        with contextlib.closing(
            self._experiment(step, sides, device, [new_comparison(step, step.cases[0])])
        ) as experiment:
            for case in experiment.measure(until):
                _show_progress(case)
            yield Measured(step, experiment.finish(), experiment)

    def end_workers(self) -> None:
        """End the workers of the latest experiment. Beginning the next does so too."""
        if self._open:
            self._open.close()

    def _complete(self, measured: Measured) -> None:
        self.end_workers()
        for case in measured.cases:
            for comparison in case.comparisons:
                comparison.done = True
        self.save()

    def _with_retries(self, step: Step, until: StopRule, tag: str) -> Measured:
        """A side that fails before its first pair may only lack a package, or need those of an earlier day."""
        step = self._thread_cap.applied(step)
        keys = self.expect(step, tag)
        amendment, failures = self._retry.first_amendment(step, self._cases[keys[0]].whole), []
        while True:
            for whole in self._unfinished(keys):
                whole.amendment, whole.failure = amendment, None
            measured = self._attempt(amended(step, amendment), keys, until)
            first = measured.cases[0].whole
            has_begun = any(case.whole.has_run or case.whole.done for case in measured.cases)
            if has_begun or not first.failure or first.failure.kind == "install":
                break
            failures.append(first.failure)
            if not (further := self._retry.next_amendment(first.failure, measured.step, amendment)):
                break
            progress.status(f"Trying again after {first.failure.cause[:80]}")
            amendment = further
        if amendment and first.has_run:
            self.note(*self._retry.remember(step, amendment))
        elif amendment and failures and first.failure:
            # An attempt that could not be installed says less than the failure that led to it.
            first.fail(self._retry.given_up(failures[-1], amendment))
        return measured

    def _attempt(self, step: Step, keys: list[str], until: StopRule) -> Measured:
        # An install must not keep other runs waiting for the machine.
        self.end_workers()
        cases = [self._cases[key] for key in keys]
        try:
            sides, choice = self.environments.prepare(step), self.environments.device(step)
        except SideError as error:
            for whole in self._unfinished(keys):
                whole.fail(error.failure)
            return Measured(step, cases)
        if choice.problem:
            self.note(Remark(finding=f"This ran on the CPU, because {choice.problem}", advice=choice.advice))
        self._record_environments(cases, sides)
        if not self._unfinished(keys):
            return Measured(step, cases)
        if step.settings.is_counted:
            if self._count_work is None:
                raise InputError("This installation of the kit cannot count work.")
            self._follow(step, map(Judged, self._count_work(step, sides, choice.device, self._unfinished(keys))))
            return Measured(step, [self._cases[key] for key in keys])
        experiment = self._experiment(step, sides, choice.device, [case.whole for case in cases])
        progress.status(status_lines.about_step(step))
        self._follow(step, experiment.measure(until))
        self._store(*experiment.finish())
        return Measured(step, [self._cases[key] for key in keys], experiment)

    def _follow(self, step: Step, cases: Iterator[Judged]) -> None:
        for number, case in enumerate(cases):
            if (failure := case.whole.failure) and not failure.advice:
                failure.advice = advise(failure, step, self.environments)
            _show_progress(case)
            self._store(case)
            # One slow save puts off the next, which must not leave a step with nothing on disk.
            (self.save if number else self.save.now)()

    def _experiment(self, step: Step, sides: Sides, device: str, earlier: list[Comparison]) -> Experiment:
        self.end_workers()
        self._open = Experiment(step, sides, device, earlier)
        return self._open

    def _unfinished(self, keys: list[str]) -> list[Comparison]:
        return [self._cases[key].whole for key in keys if not self._cases[key].whole.done]

    def _store(self, *cases: Judged) -> None:
        self._cases |= {case.whole.key: case for case in cases}
        self.result.comparisons = [comparison for case in self._cases.values() for comparison in case.comparisons]

    def _record_environments(self, cases: list[Judged], sides: Sides) -> None:
        keys = {which: side.key for which, side in sides.items()}
        for whole, _ in cases:
            if whole.pairs and whole.environments != keys:
                raise InputError(
                    f"The packages of {whole.baseline} or {whole.candidate} have changed since the run in "
                    f"{self.folder} began, and samples from the two cannot be mixed. Change {format_option('out')}."
                )
            whole.environments = keys
        self.result.environments |= {side.key: side.record for side in sides.values()}


def _show_progress(case: Judged) -> None:
    progress.measured(case.whole.key, status_lines.about_comparison(case.leading), case.leading.deciding)
