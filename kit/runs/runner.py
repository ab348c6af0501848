"""Carry out a plan: environments, pairs, diagnosis, and a stored result at every point on the way."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from kit.base import progress
from kit.base.digests import digest
from kit.base.errors import InputError
from kit.base.locks import locked
from kit.bench import doubts, machine
from kit.bench.advice import advise
from kit.bench.bench import Bench
from kit.bench.pairing import Pairing
from kit.bench.sampling import Sampler, Settled, has_verdict
from kit.bench.verdicts import judge
from kit.diagnose.agreement import check_outputs, needs_witness
from kit.diagnose.explaining import explain as explain_pairing
from kit.envs.preparing import Prepared, SideError, prepare
from kit.model.plan import Case, Plan, Step
from kit.model.result import Comparison, Failure, Metric, Result, Which
from kit.runs import history, oversubscription, store
from kit.runs.search import Search

EXPLAINED_PER_SWEEP = 3


class Interrupted(KeyboardInterrupt):
    """The run was stopped. `result` has what was measured, and is stored."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"Stopped. What was measured is in {result.folder}.")
        self.result = result


def run(plan: Plan, out: store.Out = None, finish: Callable[[Result], None] | None = None) -> Result:
    """`finish` adds whatever a front derives from the comparisons, before they are stored."""
    name = Path(plan.steps[0].workload.name).stem if plan.steps else "run"
    with store.claim(out, name) as folder, contextlib.ExitStack() as held:
        runner = Runner(plan, folder, held)
        try:
            runner.run()
        except KeyboardInterrupt:
            if not runner.result.comparisons:
                raise
            if finish:
                finish(runner.result)
            raise Interrupted(store.save(runner.result, folder)) from None
        if finish:
            finish(runner.result)
        return store.save(runner.result, folder)


def build_environments(plan: Plan) -> None:
    """Install all that a plan is known to need. A side that will not install fails when it is measured."""
    with contextlib.ExitStack() as held:
        for step in plan.steps:
            with contextlib.suppress(SideError):
                prepare(step, held)


def _machine_lock() -> Path:
    # Not under TMPDIR or the cache, which differ between users and jobs on one machine.
    shared = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()
    return Path(os.environ.get("KIT_LOCK") or Path(shared, "perf-repro-kit.lock"))


class Runner:
    def __init__(self, plan: Plan, folder: Path, held: contextlib.ExitStack) -> None:
        self.plan = plan
        self.folder = folder
        self.held = held
        self.result = store.new_result(plan, plan.digest())
        self.save = store.Saver(self.result, folder)
        self._prepared: dict[str, dict[Which, Prepared] | SideError] = {}
        self._known: dict[str, Comparison] = {}
        if stored := store.earlier(folder, self.result):
            self._resume(stored)

    def _resume(self, stored: Result) -> None:
        self.result.started, self.result.environments = stored.started, stored.environments
        self.result.comparisons = stored.comparisons
        self._known = {comparison.key: comparison for comparison in stored.comparisons}
        for comparison in stored.comparisons:
            was, now = (plan.steps[comparison.step].settings for plan in (stored.plan, self.plan))
            more_time = comparison.verdict == "inconclusive" and was.budget != now.budget
            if comparison.verdict == "failed":
                # Samples from before an install failed are sound.
                if not (comparison.failure and comparison.failure.kind == "install"):
                    comparison.pairs = []
                comparison.failure, comparison.metrics = None, {}
                comparison.verdict, comparison.done = "inconclusive", False
                judge(comparison)
            elif more_time or (now.explain and not was.explain):
                comparison.done = False
        progress.status(f"Carrying on from what {self.folder} already holds")

    def run(self) -> None:
        # Bad input anywhere in the plan stops the run before anything is measured.
        searches = {}
        for index, step in enumerate(self.plan.steps):
            machine.choose_device(step.settings.device)
            if step.bisect:
                searches[index] = Search(self, step, index, history.between(step))
        for step in self.plan.steps:
            if not step.bisect:
                with contextlib.suppress(SideError):
                    self.prepared(step)
        for index, step in enumerate(self.plan.steps):
            if not step.bisect:
                self._comparisons(step, index, "")
        for index, step in enumerate(self.plan.steps):
            if step.bisect:
                searches[index].run()
            else:
                self.compare(step, index)
        self.result.complete = True

    def prepared(self, step: Step) -> dict[Which, Prepared]:
        key = step.model_dump_json(exclude={"cases"})
        if key not in self._prepared:
            try:
                self._prepared[key] = prepare(step, self.held)
            except SideError as error:
                self._prepared[key] = error
        found = self._prepared[key]
        if isinstance(found, SideError):
            raise found
        return found

    def compare(
        self, step: Step, index: int, settled: Settled = has_verdict, explain: bool = True, tag: str = ""
    ) -> list[Comparison]:
        """Measure a step's cases, or whichever of them an earlier run left unfinished."""
        comparisons = self._comparisons(step, index, tag)
        if all(comparison.done for comparison in comparisons):
            # The same words may now name other code. With no way to install, what is stored stands.
            with contextlib.suppress(SideError):
                for comparison in (each for each in comparisons if each.pairs):
                    self._note_environments(comparison, self.prepared(step))
            return comparisons
        explain = explain and step.settings.explain and step.role == "main"
        if step.role == "share":
            # Its profile is what is wanted, and one pair sizes that.
            settled = lambda comparison: bool(comparison.pairs)  # noqa: E731
        try:
            prepared = self.prepared(step)
        except SideError as error:
            for comparison in (each for each in comparisons if not each.done):
                _fail(comparison, error.failure)
        else:
            for comparison in comparisons:
                self._note_environments(comparison, prepared)
            with locked(_machine_lock(), "Waiting for another run on this machine to finish measuring"):
                self._measure(step, prepared, comparisons, settled, explain)
        for comparison in comparisons:
            if explain and comparison.verdict == "regressed" and comparison.pairs and len(comparisons) == 1:
                oversubscription.check(comparison, step, lambda again, until: self.compare(again, index, until)[0])
            comparison.done = True
        self.save()
        return comparisons

    def _comparisons(self, step: Step, index: int, tag: str) -> list[Comparison]:
        return [self._comparison(step, index, case, tag) for case in step.cases]

    def _comparison(self, step: Step, index: int, case: Case, tag: str) -> Comparison:
        key = digest(index, step.role, tag, step.baseline.label, step.candidate.label, case)
        if key not in self._known:
            options = step.settings.model_dump(include={"metric", "margin", "ranks", "threads"})
            options |= {"baseline": step.baseline.label, "candidate": step.candidate.label}
            self._known[key] = Comparison(key=key, step=index, role=step.role, **options)
            self.result.comparisons.append(self._known[key])
        # What was stored has been scrubbed, and the workers need the real values.
        self._known[key].case = case
        return self._known[key]

    def _note_environments(self, comparison: Comparison, prepared: dict[Which, Prepared]) -> None:
        keys = {which: side.key for which, side in prepared.items()}
        if comparison.pairs and comparison.environments != keys:
            raise InputError(
                f"The packages of {comparison.baseline} or {comparison.candidate} have changed since the run in "
                f"{self.folder} began, and samples from the two cannot be mixed. Choose another --out."
            )
        comparison.environments = keys
        self.result.environments |= {side.key: side.record for side in prepared.values()}

    def _measure(
        self,
        step: Step,
        prepared: dict[Which, Prepared],
        comparisons: list[Comparison],
        settled: Settled,
        explain: bool,
    ) -> None:
        conditions = doubts.Conditions.now()
        generation = max((pair.generation for each in comparisons for pair in each.pairs), default=0)
        bench = Bench(step, prepared, machine.choose_device(step.settings.device), generation)
        with contextlib.closing(bench):
            pairings = [Pairing(bench, comparison) for comparison in comparisons]
            what = f"{len(pairings)} cases of " if len(pairings) > 1 else ""
            ranks = f" at {step.settings.ranks} ranks" if step.settings.ranks > 1 else ""
            progress.status(f"Measuring {what}{step.candidate.label} against {step.baseline.label}{ranks}")
            Sampler(pairings, step.settings.budget, functools.partial(self._take, pairings), settled).run()
            pending = [pairing for pairing in pairings if not pairing.comparison.done]
            for pairing in pending:
                comparison = pairing.comparison
                comparison.warnings = [
                    *doubts.about_sides(step, prepared),
                    *doubts.about_devices(step, pairing.devices),
                    *doubts.unused_packages(comparison, prepared),
                    *doubts.about_run(comparison, step, conditions, pairing.gpu_throttled),
                ]
            regressed = [p for p in pending if p.comparison.verdict == "regressed" and p.comparison.ratio]
            regressed.sort(key=lambda pairing: -(pairing.comparison.ratio or 0))
            for pairing in regressed[:EXPLAINED_PER_SWEEP] if explain else []:
                if len(pairings) == 1 and needs_witness(pairing):
                    # The profile's warm-up call then doubles as the check in a new interpreter.
                    bench.retire_parents()
                explain_pairing(pairing)
            if step.role == "share" and pending[0].comparison.verdict != "failed":
                explain_pairing(pending[0])
            for pairing in pending if step.role in ("main", "remedy") else []:
                if pairing.comparison.pairs and not pairing.comparison.failure:
                    check_outputs(pairing, may_restart=len(pairings) == 1)

    def _take(self, pairings: list[Pairing], pairing: Pairing, measure: Callable[[], None]) -> None:
        try:
            measure()
        except SideError as error:
            failure, bench = error.failure, pairing.bench
            failure.advice = failure.advice or advise(failure, bench.step, bench.prepared)
            # Every case has the same imports.
            for each in pairings if failure.cause.endswith("in the imports") else [pairing]:
                if not each.comparison.done:
                    _fail(each.comparison, failure)
        progress.observer().measured(pairing.comparison)
        self.save()


def _fail(comparison: Comparison, failure: Failure) -> None:
    comparison.failure = failure
    ran_out = failure.kind == "memory" and failure.side == "candidate" and failure.baseline_ran
    comparison.verdict = "regressed" if ran_out else "failed"
    names = dict.fromkeys(("time", "first_call", "host_memory", comparison.metric))
    comparison.metrics = {
        name: Metric(verdict="failed", unit="s" if name in ("time", "first_call") else "MiB") for name in names
    }
    comparison.metrics[comparison.metric].verdict = comparison.verdict
