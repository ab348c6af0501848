"""Raw samples, as stored. Times are seconds and sizes are MiB."""

import statistics

from pydantic import BaseModel

from kit.model.workload import Region


class Sample(BaseModel):
    """What one side did in one pair. With ranks, a time is the slowest rank's and a size is the sum."""

    first_call: float
    # False when an earlier pair's caches were at hand, or a new environment had yet to compile its modules.
    cold: bool = True
    # Time per call, in each block of each turn.
    turns: list[list[float]] = []
    calls: int = 0
    # For a script or a command whose steps were found: the mean time from one to the next. `calls` then counts them.
    step_seconds: float | None = None
    # The untimed set-up of each call.
    aside: float = 0
    # A whole script with its imports, where both sides made the same passes through it.
    script_time: float | None = None
    event_time: float | None = None
    # The most that the wait for the device at the end of a turn has added, as a share of the turn.
    wait_share: float = 0
    rank_times: list[float] | None = None
    cpu_time: float | None = None
    switches: float | None = None
    threads: int | None = None
    # The threads that used the CPU while it was timed, in all its processes.
    working_threads: int = 1
    host_memory: float | None = None
    # The resident size after the leading imports.
    import_memory: float | None = None
    gpu_memory: float | None = None
    # Growth per call, where it was steady.
    host_growth: float | None = None
    gpu_growth: float | None = None
    gpu_utilization: float | None = None
    cmem: float | None = None
    gmem: float | None = None
    # What cmem left out, because another process had it mapped too.
    shared_memory: float | None = None
    # The last line of each traceback that it printed, and the type of its output if that is a lazy iterator.
    tracebacks: list[str] = []
    iterator: str | None = None
    # Whether a late call stopped returning what the first did, on this side alone.
    lapsed: bool = False
    # Whether its one call was stopped for taking many times the baseline's, so that its times are lower bounds.
    cut_off: bool = False

    @property
    def typical(self) -> float:
        return statistics.median(statistics.median(turn) for turn in self.turns)

    @property
    def mean(self) -> float:
        return statistics.fmean(seconds for turn in self.turns for seconds in turn)


class Pair(BaseModel):
    baseline: Sample
    candidate: Sample
    # Pairs of one generation were forked from the same fork servers, so together they are one process replicate.
    generation: int = 0
    # A sweep picks its suspects with these pairs, so they cannot also convict them.
    screening: bool = False
    hash_seed: int | None = None
    # Set only in results that have no plain loops, where one pair went on for longer instead.
    long: bool = False
    # For a pair of plain loops, the calls that each was to make.
    loop_calls: int = 0
    # Whether each worker made one call, its calls were sliced, and its sides ran one after the other.
    once: bool = False
    sliced: bool = False
    apart: bool = False
    # Whether a script or a command was stopped once it had made enough steps.
    stopped: bool = False
    # The whole pair, its turns alone, and the start of the fork servers if it was their first.
    seconds: float = 0
    timed_seconds: float = 0
    start_seconds: float = 0
    # Cores that other programs kept busy meanwhile.
    load: float | None = None
    # A file that the baseline's set-up wrote where the candidate's wrote none, and why a script's regions are missing.
    inherited_file: str = ""
    unseen: str = ""
    # For each region of a script, by its key: the baseline's times and the candidate's.
    regions: dict[str, tuple[list[float], list[float]]] = {}

    @property
    def calls(self) -> int:
        return min(self.baseline.calls, self.candidate.calls)

    @property
    def repeats(self) -> bool:
        """Whether both sides did something again and again: calls, or the steps of their one call."""
        return not self.once or bool(self.baseline.step_seconds and self.candidate.step_seconds)


def narrowed(pair: Pair, region: Region) -> Pair:
    """Return the pair as if only this region had been timed."""
    samples: dict[str, Sample] = {
        which: getattr(pair, which).model_copy(
            update={"first_call": seconds[0], "turns": [[one] for one in seconds], "calls": len(seconds)}
        )
        for which, seconds in zip(("baseline", "candidate"), pair.regions[region.key], strict=True)
    }
    return pair.model_copy(update={**samples, "regions": {}})
