"""Carry out a plan: environments, pairs, diagnosis, and a stored result at every point on the way."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from kit.base import locks, progress
from kit.base.digests import digest
from kit.base.errors import InputError
from kit.bench import placement
from kit.bench.sampling import Settled, has_verdict
from kit.diagnose.explaining import Diagnosis
from kit.diagnose.leads import Leads
from kit.envs.preparing import Prepared, SideError, prepare
from kit.model.comparison import Comparison, Failure, Which
from kit.model.findings import Bisection
from kit.model.front import spell
from kit.model.plan import Case, Plan, Step
from kit.model.result import Result
from kit.runs import completing, fixes, following, history, narrowing, oversubscription, placing, regions, store, trial
from kit.runs.amending import Amender
from kit.runs.experiments import Experiments
from kit.runs.search import Search


class Interrupted(KeyboardInterrupt):
    """The run was stopped. `result` has what was measured, and is stored."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"Stopped. What was measured is in {result.folder}.")
        self.result = result


def run(plan: Plan, out: store.Out, finish: Callable[[Result], None]) -> Result:
    """`finish` adds whatever a study derives from the comparisons, before they are published."""
    name = Path(plan.steps[0].workload.name).stem if plan.steps else "run"
    with store.claim(out, name) as folder, contextlib.ExitStack() as held:
        runner = Runner(plan, folder, held)
        try:
            runner.run()
        except KeyboardInterrupt:
            if not runner.result.comparisons:
                raise
            fixes.assess(runner.result)
            finish(runner.result)
            raise Interrupted(store.publish(runner.result, folder)) from None
        fixes.assess(runner.result)
        finish(runner.result)
        return store.publish(runner.result, folder)


def build_environments(plan: Plan) -> None:
    """Install all that a plan is known to need. A side that will not install fails when it is measured."""
    with contextlib.ExitStack() as held:
        for step in plan.steps:
            with contextlib.suppress(SideError):
                whole, _ = completing.with_requirements(step, lambda each: prepare(each, held))
                prepare(whole, held)


def place(step: Step) -> placement.Placement:
    """Build a step's environments, and return the device that it would run on."""
    with contextlib.ExitStack() as held, contextlib.suppress(SideError):
        return placement.choose(step, prepare(step, held))
    return placement.Placement(placement.offered(step.settings.device))


def _sides_key(step: Step) -> str:
    return step.model_dump_json(include={"workload", "baseline", "candidate", "settings"})


class Runner:
    def __init__(self, plan: Plan, folder: Path, held: contextlib.ExitStack) -> None:
        # Its steps are completed on the way, and the caller's plan must stay as it is.
        self.plan = plan.model_copy(update={"steps": list(plan.steps)})
        self.folder = folder
        self.held = held
        self.result = store.new_result(self.plan, plan.digest())
        self.save = store.Saver(self.result, folder)
        self._prepared: dict[str, dict[Which, Prepared] | SideError] = {}
        self._known: dict[str, Comparison] = {}
        self._amender = Amender(self.prepared, self.note)
        self._diagnoses: dict[str, Diagnosis] = {}
        self._placed: dict[str, placement.Placement] = {}
        self._auto: placement.Placement | None = None
        if stored := store.earlier(folder, self.result):
            self._resume(stored)

    def _resume(self, stored: Result) -> None:
        self.result.started, self.result.environments = stored.started, stored.environments
        self.result.comparisons = stored.comparisons
        self._known = {comparison.key: comparison for comparison in stored.comparisons}
        for comparison in stored.comparisons:
            was, now = (plan.steps[comparison.step].settings for plan in (stored.plan, self.plan))
            verdicts = {each.verdict for each in regions.of(stored, comparison) or [comparison]}
            more_time = "inconclusive" in verdicts and "regressed" not in verdicts and was.budget != now.budget
            # New looks would widen the interval that has ruled a claim out.
            more_time &= not trial.refutes_claims(comparison, self.plan.steps[comparison.step])
            if comparison.verdict == "failed":
                # Samples from before an install failed are sound.
                if not (comparison.failure and comparison.failure.kind == "install"):
                    comparison.pairs, comparison.loops = [], []
                comparison.failure, comparison.metrics = None, {}
                comparison.verdict, comparison.done = "inconclusive", False
            elif more_time or (now.explain and not was.explain) or (now.proof and not was.proof):
                comparison.done = False
            if not comparison.done:
                # It is profiled again, and a proof goes with its profile.
                comparison.proof = None
            if more_time and comparison.deciding.high:
                # The looks that the first budget allowed have used up its part of the error rate.
                comparison.extensions += 1
        progress.status(f"Carrying on from what {self.folder} already holds")

    def run(self) -> None:
        # Bad input anywhere in the plan stops the run before anything is measured.
        histories = {}
        for index, step in enumerate(self.plan.steps):
            placement.offered(step.settings.device)
            if step.bisect and history.has_one(step):
                histories[index] = history.between(step)
            step = self.plan.steps[index] = self._completed(step)
            if step.bisect and index not in histories:
                narrowing.check_ends(step, self.prepared)
            if not step.bisect:
                with contextlib.suppress(SideError):
                    if self._placement(step).problem:
                        self._auto = self._placement(step)
                self._comparisons(step, index, "")
        slow: Comparison | None = None
        for index, step in enumerate(self.plan.steps):
            if step.bisect:
                self._search(index, step, histories.get(index))
            else:
                step = fixes.verifying(step, slow) if step.fixes and slow else step
                comparison = self.compare(index, step)
                slow = slow if step.fixes else comparison
                if step.fixes and (bad := fixes.may_be_partly_fixed(self.result, comparison)):
                    direct = {"baseline": self.plan.steps[bad.step].candidate, "role": "probe", "depth": "verdict"}
                    self.compare(index, placing.following(step, bad).model_copy(update=direct))
        self.result.complete = True

    def _search(self, index: int, step: Step, between: history.History | None) -> None:
        compare = functools.partial(self.compare, index)
        if between:
            self.result.bisect = Bisection(package=between.package, fixed=between.backwards)
            Search(step, between, compare, self.prepared, self.result.bisect).run()
        else:
            search = narrowing.PackageSearch(step, compare, self.prepared, self._profile)
            self.result.bisect = search.found
            search.run()

    def _profile(self, step: Step) -> Leads | None:
        """Profile both sides, with no comparison stored."""
        step = step.model_copy(update={"depth": "profile"})
        unstored = self._new_comparison(step, "profile")
        unstored.case, unstored.region = step.region.case if step.region else step.cases[0], step.region
        with locks.machine():
            diagnoses = trial.measure(step, self.prepared(step), self._device(step), [unstored], has_verdict)
        return diagnoses["profile"].leads if diagnoses else None

    def _completed(self, step: Step) -> Step:
        try:
            whole, notes = completing.with_requirements(step, self.prepared)
        except SideError:
            return step
        self.note(*notes)
        return whole

    def note(self, *notes: str) -> None:
        self.result.notes += [note for note in notes if note not in self.result.notes]

    def prepared(self, step: Step) -> dict[Which, Prepared]:
        key = _sides_key(step)
        if key not in self._prepared:
            try:
                self._prepared[key] = prepare(step, self.held)
            except SideError as error:
                self._prepared[key] = error
        found = self._prepared[key]
        if isinstance(found, SideError):
            raise found
        return found

    def _placement(self, step: Step) -> placement.Placement:
        key = _sides_key(step)
        if key not in self._placed:
            self._placed[key] = placement.choose(step, self.prepared(step))
        return self._placed[key]

    def _device(self, step: Step) -> str:
        """Comparisons are set against each other, as a fix is against a slowdown, so all share one `auto` device."""
        own = self._placement(step)
        if step.settings.device != "auto":
            return own.device
        self._auto = self._auto or own
        if own.problem and not self._auto.problem:
            raise SideError(Failure(side=own.side, kind="mismatch", cause=own.problem))
        if self._auto.problem:
            self.note(f"This ran on the CPU, because {self._auto.problem}")
        return self._auto.device

    def compare(self, index: int, step: Step, settled: Settled = has_verdict, tag: str = "") -> Comparison:
        """Measure a step's cases, or those that are unfinished. Return the first, or its region that changed most."""
        comparisons = self._comparisons(step, index, tag)
        pending = [comparison for comparison in comparisons if not comparison.done]
        step = self._amender.measure(step, comparisons, lambda whole: self._measure(whole, comparisons, settled))
        leading = regions.leader(self.result, comparisons[0])
        if pending and len(comparisons) == 1 and step.depth == "cause" and step.settings.explain:
            self._follow_up(index, placing.following(step, leading), leading)
        self._diagnoses.clear()
        for comparison in (*pending, *regions.of(self.result, comparisons[0])):
            comparison.done = True
        self.save()
        return leading

    def _follow_up(self, index: int, step: Step, found: Comparison) -> None:
        """Ranks that crowd each other are the likelier cause, so that is tried first where there are several."""

        def check_threads() -> None:
            found.oversubscription = oversubscription.check(found, step, functools.partial(self.compare, index))

        diagnosis = self._diagnoses.get(found.key)
        if step.settings.ranks > 1:
            check_threads()
        is_known = found.oversubscription is not None and found.oversubscription.is_cause
        if diagnosis and found.verdict == "regressed" and step.settings.proof:
            self.save()
            experiments = Experiments(step, self.prepared(step), self._device(step), found)
            # One proof serves a run. Later releases that are slow too have most likely the same cause.
            if not is_known and not any(each.proof and each.proof.status == "proven" for each in self.result.main):
                following.prove(found, diagnosis, experiments)
                following.operator_script(found, diagnosis, experiments)
            with contextlib.suppress(SideError):
                found.newest = following.newest(self.result, found, experiments, self.prepared)
        if step.settings.ranks == 1 and not (found.proof and found.proof.status == "proven"):
            check_threads()

    def _measure(self, step: Step, comparisons: list[Comparison], settled: Settled) -> None:
        pending = [comparison for comparison in comparisons if not comparison.done]
        try:
            prepared, device = self.prepared(step), self._device(step)
        except SideError as error:
            for comparison in pending:
                comparison.fail(error.failure)
            return
        for comparison in comparisons:
            self._note_environments(comparison, prepared)
        if pending:
            with locks.machine():
                self._diagnoses = trial.measure(step, prepared, device, comparisons, settled, self.save)

    def _comparisons(self, step: Step, index: int, tag: str) -> list[Comparison]:
        return [self._comparison(step, index, case, tag) for case in step.cases]

    def _comparison(self, step: Step, index: int, case: Case, tag: str) -> Comparison:
        key = digest(index, step.role, tag, step.baseline.label, step.candidate.label, case, *step.candidate.only)
        if key not in self._known:
            self._known[key] = self._new_comparison(step, key, index)
            self.result.comparisons.append(self._known[key])
        # A stored result may be a scrubbed one, and the workers need the real values.
        self._known[key].case = step.region.case if step.region else case
        self._known[key].region = step.region
        return self._known[key]

    def _new_comparison(self, step: Step, key: str, index: int = 0) -> Comparison:
        options = step.settings.model_dump(include={"margin", "ranks", "threads"}) | {
            "metric": step.deciding_figures[0]
        }
        options |= {"baseline": step.baseline.label, "candidate": step.candidate.label}
        return Comparison(key=key, step=index, role=step.role, **options)

    def _note_environments(self, comparison: Comparison, prepared: dict[Which, Prepared]) -> None:
        keys = {which: side.key for which, side in prepared.items()}
        if comparison.pairs and comparison.environments != keys:
            raise InputError(
                f"The packages of {comparison.baseline} or {comparison.candidate} have changed since the run in "
                f"{self.folder} began, and samples from the two cannot be mixed. Change {spell('out')}."
            )
        comparison.environments = keys
        self.result.environments |= {side.key: side.record for side in prepared.values()}
