"""Measure one case, a pair at a time, in the quickest way that does not distort it.

The methods are these, quickest first:

- `forked`: forks, interleaved. This is the default.
- `fresh`: new processes, interleaved. It is used outside Linux, if a trial fork fails or hangs, if the imports start
  threads or processes, if a script is timed whole, or if `first_call` or `host_memory` decides.
- `apart`: forks, one side after the other. It is used if stops distort a side (see `activity.py`), if both sides write
  the same file, or if together they nearly fill the GPU. The first third of each side's turns is not counted.
- `solo`: new processes, one side after the other. It is used in place of `apart` where forks cannot be used, and if two
  workers do not fit in memory, the second cannot start beside the first, or `cmem` or `gmem` decides.

A fork that reaches the timeout is tried once more in a fresh process.
"""

import contextlib
import copy
import dataclasses
import math
import random
import time
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from kit.engine import regions
from kit.engine.case import CaseSamples
from kit.engine.outputs.saved import SavedOutputs
from kit.engine.pairs import activity, crowding, cutoffs, headroom, step_limits, trial_runs
from kit.engine.pairs.imported import check_imported
from kit.engine.pairs.interleaving import Interleaver
from kit.engine.pairs.recorder import Recorder
from kit.engine.region_names import lines_text, named
from kit.engine.workers import shared_files
from kit.engine.workers.load_meter import LoadMeter
from kit.engine.workers.pool import WorkerPool
from kit.envs.prepared import SideError
from kit.model.comparison import SIDES, Failure, Imported, Method, Which
from kit.model.frontend import format_option
from kit.model.samples import Pair, narrowed
from kit.model.settings import MEMORY_METRICS
from kit.timing import nvml
from kit.timing.nvml import Gpu
from kit.timing.timeline import TimelinePoint
from kit.worker.messages import SetUp

# Reading a worker's activity takes time between turns, so only the first pairs do.
PROBED_PAIRS = 2
# Not the module's own generator, which a notebook may have seeded.
_random = random.Random()


class _Unsuited(Exception):
    """The sides cannot both be alive, for this reason."""

    def __init__(self, reason: str, method: Method = "apart") -> None:
        super().__init__(reason)
        self.method = method


class _StoppedTooSoon(Exception):
    """The script is not a long training after all, or its sides cannot be stopped at the same place."""


class TooSlow(Exception):
    """The baseline's calls take this long, which is more than the case may spend for now."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class PairRunner:
    def __init__(self, pool: WorkerPool, samples: CaseSamples) -> None:
        self.pool = pool
        self.samples = samples
        self.cutoffs = cutoffs.Cutoffs(pool.step, samples, pool.settings.once or pool.step.workload.runs_whole)
        self.once = self.cutoffs.is_once
        self.method: Method | None = samples.method
        # A slower call gives up the pair. Only the baseline's counts, or a large regression would be what stops it.
        self.longest_call = math.inf
        self.why_apart = ""
        self.must_start_anew = False
        self.interleaver = Interleaver(pool.settings, samples)
        self.step_limits = step_limits.StepLimits(pool.step, samples)
        self.gpus: set[Gpu] = set()
        self.gpu_throttled = False
        self.timelines: dict[Which, list[TimelinePoint]] = {}
        self.baseline_ran = False
        self.imported: dict[Which, dict[str, Imported]] = {}
        self.devices: dict[Which, str] = {}
        # The files that each side's first set-up wrote.
        self.written: dict[Which, set[Path]] = {}
        self.outputs = SavedOutputs(pool.owner.new_path("case"))
        # None until the first outputs have been compared.
        self.outputs_differ: bool | None = None
        self._has_named_regions = False
        # What this case's first calls have left in each side's folders.
        self._cached: dict[Which, set[Path]] = {}
        self._rival_waits = False
        self._needs_trial_run = pool.step.workload.form == "suite"

    def measure(self, allowance: float, screening: bool = False) -> tuple[Pair, Method]:
        """Return one more pair. A failure that sharing a fork server or the machine could explain is tried without."""
        while True:
            method = self.pool.resolve_method(self.method)
            try:
                if self._needs_trial_run:
                    self.once |= trial_runs.is_single_call(self.pool, self.samples.case, method)
                    self._needs_trial_run = False
                # A new environment compiles its modules on first use, which would count against a cold figure.
                is_new = self.pool.take_newness()
                if is_new and (self.once or self.samples.figures[0] != "time"):
                    self._pair(method, 0, screening=True)
                    method, is_new = self.pool.resolve_method(self.method), False
                pair = self._pair(method, allowance, screening)
                for sample in (pair.baseline, pair.candidate):
                    sample.cold &= not is_new
                return pair, method
            except SideError as error:
                self.method = _safer(method, error.failure, self._rival_waits and not self.samples.pairs)
                if self.method is None:
                    error.failure.baseline_ran |= self.baseline_ran or bool(self.samples.pairs)
                    raise
            except _Unsuited as unsuited:
                self.method, self.why_apart = unsuited.method, str(unsuited)
            except _StoppedTooSoon:
                self._run_to_end()
            except cutoffs.Reconsidered:
                self.once = self.cutoffs.is_once
                self._has_named_regions = False
                self.samples.clear()

    def measure_loops(self, calls: int) -> Pair | None:
        """Return a plain loop of each side, with the other side gone, or None if the pairs must be taken again."""
        self.once = self.samples.pairs[0].once
        repeats = self.repeats_leak
        method = self.pool.resolve_method(
            self.untimed_method if repeats else self.pool.loop_method(self.samples.method)
        )
        try:
            loops = self._pair(method, 0, screening=False, loop_calls=calls)
        except SideError as error:
            if repeats and method == "apart":
                # The workload may not survive a fork, which no pair has tried.
                self.must_start_anew = True
                return self.measure_loops(calls)
            error.failure.baseline_ran = True
            raise
        except _StoppedTooSoon:
            self._run_to_end()
            return None
        self.pool.has_audited_forks = True
        return loops

    @property
    def repeats_leak(self) -> bool:
        return self.samples.seems_to_leak and self.samples.method != "solo" and not self.must_start_anew

    @property
    def untimed_method(self) -> Method | None:
        """The method for workers that only look at the workload."""
        return self.pool.repeating_method() if self.repeats_leak else self.samples.method

    def _run_to_end(self) -> None:
        """Begin again, since the pairs so far have left out what follows the steps."""
        self.step_limits.runs_to_end, self._has_named_regions = True, False
        self.outputs.clear()
        self.outputs_differ = None
        self.samples.clear()

    def _pair(self, method: Method, allowance: float, screening: bool, loop_calls: int = 0) -> Pair:
        began, pool = time.monotonic(), self.pool
        # The side that starts second can pay more for new memory, so they take turns to start. The baseline is the
        # very first, so that a fault of the workload's is not put down to the candidate.
        taken = self.samples.loops if loop_calls else self.samples.pairs
        order = list(reversed(SIDES) if len(taken) % 2 else SIDES)
        # Both sides get the same shuffle, so that it adds no noise where their heaps are alike.
        shuffles = not loop_calls and self.samples.figures[0] not in MEMORY_METRICS
        set_up = SetUp(self.samples.case, _random.randrange(1, 2**32) if shuffles else None)
        self.interleaver.begin(allowance, pool.start_seconds / len(pool.step.cases), screening)
        if self.samples.metric == "first_call":
            # A sweep keeps its caches, but only a cold first call can settle this.
            pool.remove_cached(self._cached)
            self._cached = {}
        pool.cached, meter, had_late_calls = {}, LoadMeter(), len(self.outputs.late_calls)
        recorders: dict[Which, Recorder] = {}
        try:
            for group in together(order, method):
                recorders |= self._run(group, set_up, method, meter, loop_calls)
                self.baseline_ran |= "baseline" in group
            stopped = self._were_stopped(recorders)
        except (SideError, _Unsuited, _StoppedTooSoon, cutoffs.Reconsidered, TooSlow):
            # The next try must not take a first call that finds this one's cache for a cold one.
            pool.remove_cached(pool.cached)
            raise
        made = {recorder.repeated[0].calls if recorder.repeated else recorder.calls for recorder in recorders.values()}
        samples = {which: recorders[which].sample(not self._cached, same_calls=len(made) == 1) for which in SIDES}
        for which, sample in samples.items():
            self.interleaver.seconds[which] = max(sample.typical + sample.aside, 1e-9)
            sample.tracebacks += sorted(pool.launchers[which].import_tracebacks)[:10]
            sample.working_threads = meter.working_threads[which]
            if self.once:
                sample.cpu_time = meter.cpu_seconds[which]
        has_compiled = bool(pool.cached) and not self._cached
        self._cached = self._cached or pool.cached
        self.samples.compile_seconds = sum(sample.first_call for sample in samples.values()) if has_compiled else 0
        pair = Pair(
            baseline=samples["baseline"],
            candidate=samples["candidate"],
            generation=pool.generation,
            hash_seed=pool.hash_seed,
            screening=screening,
            loop_calls=loop_calls,
            once=self.once,
            sliced=self.interleaver.is_sliced,
            apart=method in ("apart", "solo"),
            stopped=stopped,
            seconds=round(time.monotonic() - began, 3),
            timed_seconds=round(meter.seconds, 3),
            start_seconds=round(pool.take_start_seconds(), 3),
            load=meter.load,
        )
        if len(self.written) == len(SIDES) and self.written["baseline"] and not self.written["candidate"]:
            pair.inherited_file = min(self.written["baseline"]).name
        if len(self.outputs.late_calls) > had_late_calls and (lapse := self.outputs.lapse()) and lapse.is_certain:
            samples[lapse.side].lapsed = True
        return self._with_regions(pair, recorders) if pool.step.workload.outline else pair

    def _were_stopped(self, recorders: dict[Which, Recorder]) -> bool:
        old, new = (recorders[which].steps for which in SIDES)
        if self.step_limits.runs_to_end or recorders["candidate"].first[0].is_cut_off:
            return False
        if self.pool.step.workload.outline and not step_limits.are_alike(old, new):
            raise _StoppedTooSoon
        if old.steps != new.steps:
            # One side has printed more than the other.
            self.outputs.clear()
        return old.stopped

    def _with_regions(self, pair: Pair, recorders: dict[Which, Recorder]) -> Pair:
        workload, samples = self.pool.step.workload, self.samples
        assert workload.outline is not None
        spans = {which: regions.spans_of(recorders[which].first, self.pool.line_numbers[which]) for which in SIDES}
        if pair.candidate.cut_off:
            spans = self.cutoffs.reached(spans, recorders["candidate"].first[0])
        pair.regions = regions.paired(spans)
        if workload.form == "regions":
            scripts_differ = any(numbers is not None for numbers in self.pool.line_numbers.values())
            states = [state for recorder in recorders.values() for state in recorder.first]
            pair.unseen = regions.why_missing(spans, states, scripts_differ)
            # A script that repeats something for a fixed time takes no longer on the slower side.
            is_alike = len({recorder.first[0].timed_calls for recorder in recorders.values()}) == 1
            if not (workload.lines or pair.stopped or pair.candidate.cut_off) and (is_alike or scripts_differ):
                for which, recorder in recorders.items():
                    getattr(pair, which).script_time = recorder.first_seconds + recorder.first[0].import_seconds
        if {"time", "region_time"} & set(samples.figures) and not self._has_named_regions:
            large, small = regions.by_size(spans, are_chosen=workload.outline.keeps_values)
            every = named([*large, *small], workload.source)
            if not samples.region:
                samples.regions = samples.regions or every[: len(large)]
            judged = {region.key for region in (samples.region, *samples.regions) if region}
            samples.small_regions = [region for region in every if region.key not in judged]
            self._has_named_regions = True
        region = samples.region
        lines = region.lines if region else workload.lines

        def has_reached(keys: Collection[str]) -> bool:
            return region.key in keys if region else bool(keys)

        if lines and not has_reached(pair.regions):
            side = next((which for which in SIDES if not has_reached(spans[which])), None)
            missed = f"its {region.end}" if region and region.is_of_steps else f"lines {lines_text(lines)}"
            cause = f"The script ended without reaching {missed}"
            raise SideError(Failure(side=side, kind="mismatch", cause=cause))
        return narrowed(pair, region).model_copy(update={"regions": pair.regions}) if region else pair

    def about_leading_region(self) -> "PairRunner":
        """Return this pairing as seen from the region of its script that leads, if one does."""
        if (region := self.samples.judgement.lead.region) is None:
            return self
        narrow = copy.copy(self)
        own: Any = {"case": region.case, "region": region, "pairs": self.samples.evidence, "loops": []}
        narrow.samples = dataclasses.replace(self.samples, **own, figures=("time",), regions=[], small_regions=[])
        return narrow

    def _run(
        self, group: list[Which], set_up: SetUp, method: Method, meter: LoadMeter, loop_calls: int
    ) -> dict[Which, Recorder]:
        recorders: dict[Which, Recorder] = {}
        files = None if self.samples.pairs or len(self.written) == len(SIDES) else self._watch_files()
        is_shared = len(group) > 1 and not self.once
        self._rival_waits = False
        with self.pool.worker_groups(group, set_up, method, records_timeline=self._is_showcase) as worker_groups:
            for which, workers, process_tree in worker_groups:
                watches = self.samples.figures[0] in MEMORY_METRICS
                recorder = recorders[which] = Recorder(
                    workers, process_tree, watches, len(self.samples.pairs) < PROBED_PAIRS
                )
                with contextlib.ExitStack() as watching:
                    if self.pool.step.may_be_capped and self.pool.device == "cpu" and not self.samples.pairs:
                        watching.enter_context(crowding.watching(which, workers, self.samples.cores))
                    if self.once:
                        watching.enter_context(meter.measuring({which: workers}))
                    limit = self.step_limits.of_loop(loop_calls) if loop_calls else self.step_limits.usual
                    # A longer run prints more, so its output cannot be set against a pair's.
                    is_longer = loop_calls and not self.step_limits.runs_to_end
                    output = None if is_longer else self.outputs.next_path(which, self.pool.generation)
                    recorder.first_call(output, limit, None if loop_calls else self.cutoffs.seconds(which))
                if recorder.first[0].is_cut_off:
                    self.outputs.clear()
                self.cutoffs.learn(which, recorder.first[0])
                if not loop_calls:
                    self.step_limits.learn(recorder.steps)
                self._note_first_call(which, recorder)
                if files:
                    self.written.setdefault(which, files.written())
                if self.once:
                    # It has made its one call, and its rival need not meet its files or servers.
                    workers.dismiss()
                    continue
                self.interleaver.warm_up(which, recorder)
                if which == "baseline" and self.interleaver.seconds[which] > self.longest_call:
                    raise TooSlow(self.interleaver.seconds[which])
                if loop_calls:
                    with meter.measuring({which: workers}):
                        self.interleaver.repeat(recorder, loop_calls)
                elif is_shared:
                    self._rival_waits = len(recorders) < len(group)
                    self._check_suited(recorders)
            if not self.once:
                if not loop_calls:
                    self.interleaver.take(recorders, set(self.devices.values()) == {"cpu"}, meter)
                self._rival_waits = False
                if is_shared:
                    self._check_suited(recorders)
                for which, recorder in recorders.items():
                    self._end(which, recorder)
        if self._is_showcase:
            self.timelines |= {which: recorder.timeline() for which, recorder in recorders.items()}
        return recorders

    @property
    def _is_showcase(self) -> bool:
        """The first pair is also watched over time, unless it is one of a sweep's."""
        return not self.samples.pairs and len(self.pool.step.cases) == 1

    def _watch_files(self) -> shared_files.Files:
        given = [*self.samples.case.values(), *self.pool.step.workload.arguments]
        named = shared_files.named_paths([text for text in given if isinstance(text, str) and text], [self.pool.folder])
        return shared_files.Files([self.pool.folder, *self.pool.named_paths, *named])

    def _check_suited(self, recorders: dict[Which, Recorder]) -> None:
        for which, recorder in recorders.items():
            if reason := recorder.activity.against_stops(on_cpu=self.devices[which] == "cpu"):
                raise _Unsuited(reason)
            if self._rival_waits and not headroom.fits_twice_in_memory(recorder.first):
                raise _Unsuited("two of its workers do not fit in memory", "solo")
            if headroom.crowds_gpu(recorder.first, self._rival_waits):
                raise _Unsuited("two of its workers do not fit on the GPU")
        if activity.stops_distort([recorder.activity for recorder in recorders.values()]):
            raise _Unsuited("pausing it changes the speed of its next calls")
        if len(self.written) == len(SIDES) and (shared := self.written["baseline"] & self.written["candidate"]):
            raise _Unsuited(f"both sides write {min(shared).name}")

    def _note_first_call(self, which: Which, recorder: Recorder) -> None:
        self.imported[which] = check_imported(which, self.pool.prepared[which], recorder.first[0])
        if (name := self.pool.settings.step) and not recorder.steps.steps:
            cause = f"The step {name} was never timed: {recorder.steps.problem or 'the run ended without calling it'}"
            raise SideError(Failure(side=which, kind="mismatch", cause=cause))
        if self.pool.settings.metric == "growth" and self.pool.step.workload.runs_whole and not recorder.steps.period:
            cause = "Growth is the memory that each step keeps, and no step was found that repeats"
            advice = f"Name one with {format_option('step')}, give the lines to repeat, or define work()."
            raise SideError(Failure(side=which, kind="mismatch", cause=cause, advice=advice))
        self.devices[which] = recorder.first[0].device
        self.outputs.tf32 |= recorder.first[0].tf32
        self.gpus |= {gpu for state in recorder.first if (gpu := nvml.find(state.gpu))}

    def _end(self, which: Which, recorder: Recorder) -> None:
        generation, outputs = self.pool.generation, self.outputs
        # Where the first calls agree, the second pair shows whether late ones do.
        checks_late = (
            self.outputs_differ is False and len(outputs.late_calls) < 2 and generation in outputs.first_calls(which)
        )
        if checks_late:
            outputs.late_generation, outputs.late_calls[which] = generation, recorder.calls
        recorder.finish(outputs.late_path(which) if checks_late else None)
        whole_device = self.pool.settings.metric in ("cmem", "gmem")
        if whole_device or self._is_showcase:
            recorder.observe(self.interleaver.seconds[which], whole_device)
        self.gpu_throttled |= recorder.throttled
        recorder.workers.pause()


def together(sides: Sequence[Which], method: Method) -> list[list[Which]]:
    """Group the sides that are alive at the same time."""
    return [[which] for which in sides] if method in ("apart", "solo") else [list(sides)]


def _safer(method: Method, failure: Failure, rival_waits: bool) -> Method | None:
    # The stopped rival may hold a port or a lock that this side needs.
    if failure.kind == "memory" or (rival_waits and failure.kind in ("error", "timeout")):
        return "solo" if method != "solo" else None
    if failure.kind in ("crash", "timeout") or failure.blames_fork:
        return {"forked": "fresh", "apart": "solo"}.get(method)  # type: ignore[return-value]
    return None
