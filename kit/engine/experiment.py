"""The one way in to measuring: a step, its environments and a stop rule go in, and judged comparisons come out."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kit.base import locks
from kit.base.errors import InputError
from kit.engine import machine, warnings
from kit.engine.case import CaseSamples
from kit.engine.pairs.agreement import check_outputs
from kit.engine.pairs.runner import PairRunner
from kit.engine.scheduler import Scheduler
from kit.engine.stopping import StopRule
from kit.engine.workers.pool import WorkerPool
from kit.envs.prepared import Sides
from kit.model.comparison import CURED_BY_TIME, SIDES, Comparison
from kit.model.frontend import format_option
from kit.model.plan import Case, Step
from kit.model.samples import narrowed

# The role of a whole script whose verdict is about one of its regions.
SCRIPT_ROLE = "script"
# The fields that a region's comparison takes from its script's.
_SHARED = {"baseline", "candidate", "step", "margin", "ranks", "threads", "device", "method", "why_apart", "load"}
_SHARED |= {"threads_capped", "environments", "imported", "horizon", "extensions", "amendment"}
_SHARED |= {"alerts", "advice", "doubts", "loop_ratio"}


class Judged(NamedTuple):
    """One case as it stands. A script whose regions decide also has a comparison for each of them."""

    whole: Comparison
    regions: tuple[Comparison, ...] = ()

    @property
    def leading(self) -> Comparison:
        """The comparison that shows the verdict."""
        return next((region for region in self.regions if region.leads), self.whole)

    @property
    def is_measured(self) -> bool:
        return bool(self.whole.pairs) and not self.whole.failure

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return (*self.regions, self.whole)


def new_comparison(step: Step, case: Case, key: str = "") -> Comparison:
    """Return the comparison of a case that has no samples yet."""
    return Comparison(
        key=key,
        step=step.index,
        role=step.role,
        case=step.region.case if step.region else case,
        region=step.region,
        baseline=step.baseline.label,
        candidate=step.candidate.label,
        metric=step.deciding_figures[0],
        threads_capped=step.threads_capped,
        **step.settings.model_dump(include={"margin", "ranks", "threads"}),
    )


class Experiment:
    """`earlier` has a comparison for each case of the step, with any samples to carry on from. They are not changed.

    Call `measure`, and then `finish`. Its workers can be profiled after that. It holds the machine until it is closed.
    """

    def __init__(self, step: Step, sides: Sides, device: str, earlier: Sequence[Comparison]) -> None:
        self.step = step
        generation = max((pair.generation for comparison in earlier for pair in comparison.pairs), default=0)
        with contextlib.ExitStack() as held:
            held.enter_context(locks.machine())
            self._conditions = warnings.Conditions.now()
            self.pool = held.enter_context(contextlib.closing(WorkerPool(step, sides, device, generation)))
            self._earlier = {PairRunner(self.pool, samples_of(comparison, step)): comparison for comparison in earlier}
            self.close = held.pop_all().close
        self.runners = {comparison.key: runner for runner, comparison in self._earlier.items()}
        # The device of each case's first pair.
        self._devices = {runner: comparison.device for runner, comparison in self._earlier.items() if comparison.pairs}
        for runner, earlier_device in self._devices.items():
            runner.devices = dict.fromkeys(SIDES, earlier_device)

    def measure(self, until: StopRule) -> Iterator[Judged]:
        """Yield a case after each of its pairs, until the stop rule or the budget ends them all."""
        self.pool.compile_imports()
        self._scheduler = Scheduler(list(self._earlier), self.step.settings.budget, until)
        for runner in self._scheduler.run():
            if self._checks_outputs and runner.outputs_differ is None and runner.samples.pairs:
                runner.outputs_differ = runner.outputs.differ()
            yield self._judged(runner)

    def finish(self) -> list[Judged]:
        """Return the cases that were not done already, with their outputs compared and their warnings."""
        return [self._finished(runner) for runner, earlier in self._earlier.items() if not earlier.done]

    @property
    def _checks_outputs(self) -> bool:
        return self.step.depth in ("cause", "outputs")

    def _finished(self, runner: PairRunner) -> Judged:
        judged = self._judged(runner)
        is_due = self._checks_outputs and judged.is_measured
        agreement = check_outputs(runner, may_restart=len(self.step.cases) == 1) if is_due else None
        for comparison in judged.regions or [judged.whole]:
            if agreement:
                comparison.outputs, comparison.outputs_detail, comparison.notes = agreement
            comparison.warn(warnings.about(comparison, runner, self._conditions))
        if _needs_only_time(judged.leading):
            judged.leading.budget_to_settle = self._scheduler.budget_to_settle(runner.samples)
        return judged

    def _judged(self, runner: PairRunner) -> Judged:
        earlier, samples = self._earlier[runner], runner.samples
        device = runner.devices.get("candidate", earlier.device)
        if samples.pairs and not samples.failure and device != self._devices.setdefault(runner, device):
            raise InputError(
                f"The earlier pairs of {earlier.candidate} ran on {self._devices[runner]} and this one on {device}, "
                f"and the two cannot be mixed. Change {format_option('out')}."
            )
        observed = {
            "role": self.step.role,
            "device": device,
            "why_apart": runner.why_apart or self.pool.why_apart or earlier.why_apart,
            "imported": earlier.imported | runner.imported,
            "timelines": earlier.timelines | runner.timelines,
            "budget_to_settle": None,
        }
        whole = earlier.model_copy(update=samples.as_stored() | observed)
        if samples.failure:
            whole.fail(samples.failure)
        elif samples.regions_decide and samples.judgement.lead.region:
            regions = tuple(_region_comparisons(whole, samples))
            return Judged(whole.model_copy(update={"role": SCRIPT_ROLE}), regions)
        return Judged(whole)


def _needs_only_time(comparison: Comparison) -> bool:
    return comparison.verdict == "inconclusive" and bool(comparison.pairs) and set(comparison.doubts) <= CURED_BY_TIME


def _region_comparisons(whole: Comparison, samples: CaseSamples) -> Iterator[Comparison]:
    """The region that leads also gets the script's other figures."""
    judgement, swept = samples.judgement, whole.case
    for number, figures in enumerate(judgement.regions):
        region = figures.region
        part = Comparison(role=whole.role, **{name: getattr(whole, name) for name in _SHARED})
        part.case, part.region, part.key = swept | region.case, region, f"{whole.key}/{number}"
        part.alpha = samples.alpha / len(judgement.regions)
        part.pairs, part.loops = (
            [narrowed(pair, region) for pair in pairs if region.key in pair.regions]
            for pairs in (samples.pairs, samples.loops)
        )
        part.metrics, part.verdict = {"time": figures.time}, figures.time.verdict
        if region == judgement.lead.region:
            part.metrics = whole.metrics | part.metrics
            part.seems_worse = [name for name in whole.seems_worse if name != "time"]
            part.leads, part.judged, part.withheld = True, whole.judged, judgement.withheld
        yield part


def samples_of(comparison: Comparison, step: Step) -> CaseSamples:
    figures = step.deciding_figures
    audit = step.audit
    if step.depth == "profile" or step.settings.metric in ("first_call", "cmem", "gmem"):
        # These are read in a new process already, and no later call changes them.
        audit = "none"
    elif figures[0] == "growth":
        audit = "loops"
    return CaseSamples(
        **{name: getattr(comparison, name) for name in ("case", "margin", "alpha", "horizon", "extensions", "method")},
        figures=figures,
        pairs=list(comparison.pairs),
        loops=list(comparison.loops),
        audit=audit,
        loop_calls=step.loop_calls,
        counts_imports=step.settings.judges_memory,
        regions=[] if step.region else [figures.region for figures in comparison.regions],
        regions_decide=step.workload.form == "regions" and figures[0] == "time" and not step.region,
        cores=len(machine.cores()),
        threads_capped=comparison.threads_capped,
        tolerance=step.tolerance,
        labels={which: comparison.label(which) for which in SIDES},
        closed=comparison.done,
        region=step.region,
        claimed=step.claimed[step.cases.index(comparison.case)] if step.claimed else (),
    )
