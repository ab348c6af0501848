"""Measure one case, a pair at a time, in the quickest way that does not distort it."""

import contextlib
import copy
import dataclasses
import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kit.bench import gpu, habits, regions, room, sharing, trial_runs
from kit.bench.bench import Bench
from kit.bench.gpu import Gpu
from kit.bench.imported import check_imported
from kit.bench.load import LoadMeter
from kit.bench.recorder import Recorder
from kit.bench.series import Series
from kit.bench.turns import Turns
from kit.envs.preparing import SideError
from kit.inputs.regions import lines_text, named
from kit.model.comparison import SIDES, Failure, Imported, Method, Which
from kit.model.samples import Pair
from kit.model.settings import MEMORY_METRICS
from kit.model.timeline import Moment
from kit.worker.messages import SetUp

KEPT_OUTPUTS = 3
# Reading a worker's activity takes time between turns, so only the first pairs do.
PROBED_PAIRS = 2
# Not the module's own generator, which a notebook may have seeded.
_random = random.Random()


class _Unsuited(Exception):
    """The sides cannot both be alive, for this reason."""

    def __init__(self, reason: str, method: Method = "apart") -> None:
        super().__init__(reason)
        self.method = method


class TooSlow(Exception):
    """The baseline's calls take this long, which is more than the case may spend for now."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Pairing:
    """`find_lapse` compares the saved outputs, and returns the side whose late call departs from its first."""

    def __init__(
        self, bench: Bench, series: Series, find_lapse: Callable[["Pairing"], Which | None] | None = None
    ) -> None:
        self.find_lapse = find_lapse
        self.bench = bench
        self.series = series
        self.once = bench.settings.once or bench.step.workload.runs_whole
        self.method: Method | None = series.method
        # A slower call gives up the pair. Only the baseline's counts, or a large regression would be what stops it.
        self.longest_call = math.inf
        self.why_apart = ""
        self.turns = Turns(bench.settings, series)
        self.gpus: set[Gpu] = set()
        self.gpu_throttled = False
        self.tf32 = False
        self.timelines: dict[Which, list[Moment]] = {}
        self.baseline_ran = False
        self.imported: dict[Which, dict[str, Imported]] = {}
        self.devices: dict[Which, str] = {}
        # The files that each side's first set-up wrote, and how many calls came before its late output.
        self.written: dict[Which, set[Path]] = {}
        self.late_generation = 0
        self.late_calls: dict[Which, int] = {}
        # None until the first outputs have been compared.
        self.outputs_differ: bool | None = None
        self._has_named_regions = False
        # What this case's first calls have left in each side's folders.
        self._cached: dict[Which, set[Path]] = {}
        self._rival_waits = False
        self._needs_trial_run = bench.step.workload.form == "suite"
        self.folder = bench.owner.new_path("case")

    def measure(self, allowance: float, screening: bool = False) -> tuple[Pair, Method]:
        """Return one more pair. A failure that sharing a parent or the machine could explain is tried without."""
        while True:
            method = self.bench.resolve_method(self.method)
            try:
                if self._needs_trial_run:
                    self.once |= trial_runs.is_single_call(self.bench, self.series.case, method)
                    self._needs_trial_run = False
                # A new environment compiles its modules on first use, which would count against a cold figure.
                is_new = self.bench.take_newness()
                if is_new and (self.once or self.series.figures[0] != "time"):
                    self._pair(method, 0, screening=True)
                    method, is_new = self.bench.resolve_method(self.method), False
                pair = self._pair(method, allowance, screening)
                for sample in (pair.baseline, pair.candidate):
                    sample.cold &= not is_new
                return pair, method
            except SideError as error:
                self.method = _safer(method, error.failure, self._rival_waits and not self.series.pairs)
                if self.method is None:
                    error.failure.baseline_ran |= self.baseline_ran or bool(self.series.pairs)
                    raise
            except _Unsuited as unsuited:
                self.method, self.why_apart = unsuited.method, str(unsuited)

    def measure_loops(self, calls: int) -> Pair:
        """Return a plain loop of each side, with the other side gone."""
        self.once = self.series.pairs[0].once
        method = self.bench.resolve_method(self.bench.loop_method(self.series.method))
        try:
            loops = self._pair(method, 0, screening=False, loop_calls=calls)
        except SideError as error:
            error.failure.baseline_ran = True
            raise
        self.bench.has_audited_forks = True
        return loops

    def _pair(self, method: Method, allowance: float, screening: bool, loop_calls: int = 0) -> Pair:
        began, bench = time.monotonic(), self.bench
        # The baseline goes first at first, so that a fault of the workload's is not put down to the candidate.
        order = _random.sample(SIDES, 2) if self.series.pairs else list(SIDES)
        # Both sides get the same shuffle, so that it adds no noise where their heaps are alike.
        shuffles = not loop_calls and self.series.figures[0] not in MEMORY_METRICS
        set_up = SetUp(self.series.case, _random.randrange(1, 2**32) if shuffles else None)
        self.turns.begin(allowance, bench.start_seconds / len(bench.step.cases), screening)
        if self.series.metric == "first_call":
            # A sweep keeps its caches, but only a cold first call can settle this.
            bench.remove_cached(self._cached)
            self._cached = {}
        bench.cached, meter, had_late_calls = {}, LoadMeter(), len(self.late_calls)
        recorders: dict[Which, Recorder] = {}
        try:
            for group in together(order, method):
                recorders |= self._run(group, set_up, method, meter, loop_calls)
                self.baseline_ran |= "baseline" in group
        except (SideError, _Unsuited, TooSlow):
            # The next try must not take a first call that finds this one's cache for a cold one.
            bench.remove_cached(bench.cached)
            raise
        made = {recorder.repeated[0].calls if recorder.repeated else recorder.calls for recorder in recorders.values()}
        samples = {which: recorders[which].sample(not self._cached, same_calls=len(made) == 1) for which in SIDES}
        for which, sample in samples.items():
            self.turns.seconds[which] = max(sample.typical + sample.aside, 1e-9)
            sample.tracebacks += sorted(bench.launchers[which].import_tracebacks)[:10]
            sample.working_threads = meter.working_threads[which]
            if self.once:
                sample.cpu_time = meter.cpu_seconds[which]
        has_compiled = bool(bench.cached) and not self._cached
        self._cached = self._cached or bench.cached
        self.series.compile_seconds = sum(sample.first_call for sample in samples.values()) if has_compiled else 0
        pair = Pair(
            baseline=samples["baseline"],
            candidate=samples["candidate"],
            generation=bench.generation,
            hash_seed=bench.hash_seed,
            screening=screening,
            loop_calls=loop_calls,
            once=self.once,
            sliced=self.turns.is_sliced,
            apart=method in ("apart", "solo"),
            seconds=round(time.monotonic() - began, 3),
            timed_seconds=round(meter.seconds, 3),
            start_seconds=round(bench.take_start_seconds(), 3),
            load=meter.load,
        )
        if len(self.written) == len(SIDES) and self.written["baseline"] and not self.written["candidate"]:
            pair.inherited_file = min(self.written["baseline"]).name
        if self.find_lapse and len(self.late_calls) > had_late_calls and (lapsed := self.find_lapse(self)):
            samples[lapsed].lapsed = True
        return self._with_regions(pair, recorders) if bench.outline else pair

    def _with_regions(self, pair: Pair, recorders: dict[Which, Recorder]) -> Pair:
        outline, workload, series = self.bench.outline, self.bench.step.workload, self.series
        assert outline is not None
        spans = {which: regions.spans_of(recorders[which].first) for which in SIDES}
        pair.regions = regions.paired(spans)
        if workload.form == "regions":
            pair.unseen = regions.why_missing(spans, [state for each in recorders.values() for state in each.first])
            # A script that repeats something for a fixed time takes no longer on the slower side.
            if not workload.lines and len({each.first[0].timed_calls for each in recorders.values()}) == 1:
                for which, recorder in recorders.items():
                    getattr(pair, which).script_time = recorder.first_seconds + recorder.first[0].import_seconds
        if {"time", "region_time"} & set(series.figures) and not self._has_named_regions:
            large, small = regions.by_size(spans, are_chosen=outline.keeps_values)
            every = named([*large, *small], workload.source)
            if not series.region:
                series.regions = series.regions or every[: len(large)]
            judged = {region.key for region in (series.region, *series.regions) if region}
            series.small_regions = [region for region in every if region.key not in judged]
            self._has_named_regions = True
        region = series.region
        lines = region.lines if region else workload.lines
        if lines and (region.key not in pair.regions if region else not pair.regions):
            side = next((w for w in SIDES if (region.key not in spans[w] if region else not spans[w])), None)
            cause = f"The script ended without reaching lines {lines_text(lines)}"
            raise SideError(Failure(side=side, kind="mismatch", cause=cause))
        return regions.narrowed(pair, region).model_copy(update={"regions": pair.regions}) if region else pair

    def about_leading_region(self) -> "Pairing":
        """Return this pairing as seen from the region of its script that leads, if one does."""
        if (region := self.series.judgement.lead.region) is None:
            return self
        narrow = copy.copy(self)
        own: Any = {"case": region.case, "region": region, "pairs": self.series.evidence, "loops": []}
        narrow.series = dataclasses.replace(self.series, **own, figures=("time",), regions=[], small_regions=[])
        return narrow

    def _run(
        self, group: list[Which], set_up: SetUp, method: Method, meter: LoadMeter, loop_calls: int
    ) -> dict[Which, Recorder]:
        recorders: dict[Which, Recorder] = {}
        files = None if self.series.pairs or len(self.written) == len(SIDES) else self._watch_files()
        is_shared = len(group) > 1 and not self.once
        self._rival_waits = False
        with self.bench.teams(group, set_up, method, chronicled=self._is_showcase) as teams:
            for which, team, family in teams:
                watches = self.series.figures[0] in MEMORY_METRICS
                recorder = recorders[which] = Recorder(team, family, watches, len(self.series.pairs) < PROBED_PAIRS)
                with meter.measuring({which: team}) if self.once else contextlib.nullcontext():
                    recorder.first_call(self.output_path(which))
                self._note_first_call(which, recorder)
                if files:
                    self.written.setdefault(which, files.written())
                if self.once:
                    # It has made its one call, and its rival need not meet its files or servers.
                    team.dismiss()
                    continue
                self.turns.warm_up(which, recorder)
                if which == "baseline" and self.turns.seconds[which] > self.longest_call:
                    raise TooSlow(self.turns.seconds[which])
                if loop_calls:
                    with meter.measuring({which: team}):
                        self.turns.repeat(recorder, loop_calls)
                elif is_shared:
                    self._rival_waits = len(recorders) < len(group)
                    self._check_suited(recorders)
            if not self.once:
                if not loop_calls:
                    self.turns.take(recorders, set(self.devices.values()) == {"cpu"}, meter)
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
        return not self.series.pairs and len(self.bench.step.cases) == 1

    def _watch_files(self) -> sharing.Files:
        given = [*self.series.case.values(), *self.bench.step.workload.arguments]
        named = sharing.named_paths([text for text in given if isinstance(text, str) and text], [self.bench.folder])
        return sharing.Files([self.bench.folder, *self.bench.named_paths, *named])

    def _check_suited(self, recorders: dict[Which, Recorder]) -> None:
        for which, recorder in recorders.items():
            if reason := recorder.habits.against_stops(on_cpu=self.devices[which] == "cpu"):
                raise _Unsuited(reason)
            if self._rival_waits and not room.fits_twice_in_memory(recorder.first):
                raise _Unsuited("two of its workers do not fit in memory", "solo")
            if room.crowds_gpu(recorder.first, self._rival_waits):
                raise _Unsuited("two of its workers do not fit on the GPU")
        if habits.stops_distort([recorder.habits for recorder in recorders.values()]):
            raise _Unsuited("its first calls after a pause take another time than the rest")
        if len(self.written) == len(SIDES) and (shared := self.written["baseline"] & self.written["candidate"]):
            raise _Unsuited(f"both sides write {min(shared).name}")

    def outputs(self, which: Which) -> dict[int, Path]:
        """Return a side's saved first-call outputs, by generation."""
        return dict(sorted((int(path.stem), path) for path in (self.folder / which).glob("*.json")))

    def output_path(self, which: Which) -> Path | None:
        """Return where the next first call should save its output, if that would tell anything new."""
        saved = self.outputs(which)
        if self.bench.generation in saved or len(saved) >= KEPT_OUTPUTS:
            return None
        (self.folder / which).mkdir(parents=True, exist_ok=True)
        return self.folder / which / f"{self.bench.generation}.json"

    def late_output(self, which: Which) -> Path:
        return self.folder / which / f"{self.late_generation}.late"

    def _note_first_call(self, which: Which, recorder: Recorder) -> None:
        self.imported[which] = check_imported(which, self.bench.prepared[which], recorder.first[0])
        self.devices[which] = recorder.first[0].device
        self.tf32 |= recorder.first[0].tf32
        self.gpus |= {found for state in recorder.first if (found := gpu.find(state.gpu))}

    def _end(self, which: Which, recorder: Recorder) -> None:
        generation = self.bench.generation
        # Where the first calls agree, the second pair shows whether late ones do.
        checks_late = self.outputs_differ is False and len(self.late_calls) < 2 and generation in self.outputs(which)
        if checks_late:
            self.late_generation, self.late_calls[which] = generation, recorder.calls
        recorder.finish(self.late_output(which) if checks_late else None)
        whole_device = self.bench.settings.metric in ("cmem", "gmem")
        if whole_device or self._is_showcase:
            recorder.observe(self.turns.seconds[which], whole_device)
        self.gpu_throttled |= recorder.throttled
        recorder.team.pause()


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
