"""Profile one side in an untimed run.

A sampler gives the time by call stack, a tracer counts the calls, and torch's profiler gives operators and kernels. An
operator's time includes its launches and waits, so CUDA's own calls, such as `cudaLaunchKernel`, are not listed. For
memory, each rise of the peak is charged to the stack that was running.
"""

import contextlib
import functools
import math
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kit.base.figures import MIB
from kit.engine.judge.audit import MIN_CALLS
from kit.engine.pairs import cutoffs
from kit.engine.pairs.runner import PairRunner
from kit.envs.prepared import SideError
from kit.features.causes.profiling.sources import Function, SourceFiles, project_root
from kit.model.comparison import SIDES, Which
from kit.worker import messages
from kit.worker.messages import Costs, SetUp, Tool

SAMPLE_SECONDS = 1.0
# How long a pass may spend beyond the call itself. After that it reports what it has.
PASS_LIMIT = 6.0
# A tracer places time exactly, but only code that it hardly slows keeps its proportions.
TRUSTED_OVERHEAD = 1.3
# Profiles in which every kernel is waited for must show this share of the measured slowdown.
BLOCKING_SHARE = 0.5
SURE_RATIO = 1.2
WAITING_NOTE = (
    "When every kernel is waited for, the slowdown goes. So the candidate makes the host wait for the GPU where the "
    "baseline ran ahead, as .item(), .cpu() or printing a tensor does."
)

# Each function on the stack with its running line, outermost first.
Path = tuple[tuple[Function, int], ...]
Around = Callable[[int], contextlib.AbstractContextManager[Any]]


@dataclass
class Profile:
    """Costs are per call of the workload."""

    sources: SourceFiles
    paths: list[tuple[Path, float]] = field(default_factory=list)
    # Empty when the tracer was cut short, since partial counts would mislead.
    calls: Counter[Function] = field(default_factory=Counter)
    builtins: dict[tuple[Function, str], tuple[int, float]] = field(default_factory=dict)
    operators: dict[str, tuple[int, float]] = field(default_factory=dict)
    kernels: dict[str, tuple[int, float]] = field(default_factory=dict)
    # The share of the time on each line of the timed function.
    lines: dict[int, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    standard_builtins: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    # What each function was first called with.
    arguments: dict[Function, dict[str, str]] = field(default_factory=dict)
    # From a deeper look: operators by name and arguments, and compiled code by function and library.
    operator_calls: dict[tuple[str, str], tuple[int, float]] = field(default_factory=dict)
    native: dict[tuple[str, str], float] = field(default_factory=dict)

    @functools.cached_property
    def inclusive(self) -> dict[Function, float]:
        """Each function's cost, with that of its callees."""
        costs: dict[Function, float] = {}
        for path, weight in self.paths:
            for function in dict(path):
                costs[function] = costs.get(function, 0) + weight
        return costs

    @functools.cached_property
    def builtins_by_name(self) -> dict[str, tuple[int, float]]:
        totals: dict[str, tuple[int, float]] = {}
        for (_, name), (calls, seconds) in self.builtins.items():
            before = totals.get(name, (0, 0.0))
            totals[name] = before[0] + calls, before[1] + seconds
        return totals

    @property
    def total(self) -> float:
        return sum(weight for _, weight in self.paths)

    @property
    def functions(self) -> list[Function]:
        return list(dict.fromkeys([*(f for path, _ in self.paths for f, _ in path), *self.calls]))


def both(runner: PairRunner) -> tuple[Profile, Profile]:
    """On a GPU each kernel is waited for, so that its time falls to the line that launched it.

    That hides a slowdown which is itself a wait, and the sides are then profiled again as they really run.
    """
    on_gpu = runner.devices.get("candidate") == "cuda" and not runner.samples.is_about_memory
    old, new = (_profile(runner, which, on_gpu, blocking=on_gpu) for which in SIDES)
    measured = runner.samples.deciding
    enough = BLOCKING_SHARE * ((measured.candidate or 0) - (measured.baseline or 0))
    if on_gpu and measured.verdict == "regressed" and new.total - old.total < enough:
        before, after = (_profile(runner, which, on_gpu, blocking=False) for which in SIDES)
        if after.total - before.total >= enough:
            # Two profiles differ by a few percent anyway.
            after.notes += [WAITING_NOTE] if (measured.ratio or 1) > SURE_RATIO else []
            return before, after
    return old, new


def _profile(runner: PairRunner, which: Which, on_gpu: bool, blocking: bool) -> Profile:
    sides = runner.pool.prepared
    profile = Profile(SourceFiles(sides[which].search_path, project_root(sides[which], *sides.values())))
    if runner.samples.metric == "growth" and runner.once:
        # A trace of the whole script would spend its time in the imports. The holder's lines say where steps leak.
        return profile
    tools: list[Tool] = ["sampler", "tracer", "kernels"] if blocking else ["sampler", "tracer"]
    costs = run_tools(runner, which, tools, profile.notes, blocking)
    trace = costs.get("tracer", Costs())
    profile.modules = {module for tool_costs in costs.values() for module in tool_costs.modules}
    profile.standard_builtins = set(trace.standard_builtins)
    for file, name, line, arguments in trace.arguments:
        if (function := profile.sources.at(file, name, line)).short_name == name:
            profile.arguments.setdefault(function, arguments)
    if not trace.cut_short:
        for file, name, line, count in trace.calls:
            function = profile.sources.at(file, name, line)
            profile.calls[function] += math.ceil(count / trace.repeats) if function.short_name == name else 0
    if runner.samples.is_about_memory:
        profile.paths = paths_of(profile.sources, trace.stacks, 1 / MIB)
        if trace.cut_short:
            profile.notes.append("Tracing ran out of time, so later allocations are missing.")
        return profile
    seconds = getattr(runner.samples.deciding, which)
    shares = _line_shares(costs["sampler"].stacks, runner.pool.launchers[which].program.path)
    numbers = runner.pool.line_numbers[which]
    profile.lines = shares if numbers is None else {numbers[line]: shares[line] for line in shares.keys() & numbers}
    stacks = _with_backward(_best_stacks(costs["sampler"], trace), trace.backward)
    # The profile says where the time goes, and the pairs say how much there is. On a GPU they time different
    # things, and stretching one to the other would add time to every function.
    whole = sum(weight for _, weight in costs["sampler"].stacks) if on_gpu else seconds
    profile.paths = paths_of(profile.sources, stacks, whole / (sum(weight for _, weight in stacks) or 1))
    # A whole trace of typical calls may have met a faster machine than the pairs did. Any other only misses time.
    is_typical = not (trace.cut_short or on_gpu) and runner.samples.deciding.basis == "median"
    scale = whole / max(trace.seconds, 0 if is_typical else whole, 1e-9)
    for *where, name, count, spent in trace.builtins:
        key = profile.sources.at(*where), name
        before = profile.builtins.get(key, (0, 0.0))
        profile.builtins[key] = before[0] + math.ceil(count / trace.repeats), before[1] + spent * scale
    profile.operators = {name: (math.ceil(n / trace.repeats), spent * scale) for name, (n, spent) in trace.operators}
    profile.kernels = {name: (n, spent) for name, (n, spent) in costs.get("kernels", Costs()).operators}
    if any(tool_costs.operators_cut_short for tool_costs in costs.values()):
        profile.notes.append("There were too many operators or kernels to read in time, so their totals are partial.")
    return profile


def run_tools(
    runner: PairRunner,
    which: Which,
    tools: list[Tool],
    notes: list[str],
    blocking: bool = False,
    around: Around | None = None,
) -> dict[Tool, Costs]:
    """`around` is entered for the plain calls, with the worker's process id."""
    pool, samples = runner.pool, runner.samples
    variables = {"CUDA_LAUNCH_BLOCKING": "1"} if blocking else {}
    set_up = SetUp(samples.case, spy_of=os.getpid() if around else None)
    if samples.is_about_memory:
        grows_on_gpu = samples.metric == "growth" and any(loop.candidate.gpu_growth for loop in samples.loops)
        trace = "gpu_memory" if grows_on_gpu else samples.metric
        tools, set_up = ["tracer"], SetUp(samples.case, trace=trace, trace_seconds=3 * PASS_LIMIT)
    cold = runner.once or samples.metric != "time"
    span = pool.own_span(which, samples.region) if samples.region else None
    seconds = max(
        getattr(samples.pairs[-1], which).first_call if cold else getattr(samples.metrics["time"], which), 1e-7
    )
    calls = 1 if cold else math.ceil(SAMPLE_SECONDS * (3 if pool.settings.ranks > 1 else 1) / seconds)
    if samples.deciding.plain and not runner.once:
        # What only the plain loops showed may take as many calls to show again.
        calls = samples.loops[-1].loop_calls
    elif samples.deciding.basis == "mean" and not cold:
        calls = max(calls, min(MIN_CALLS, int(PASS_LIMIT / seconds)))
    # A cold call can be made only once in a worker.
    groups = [[tool] for tool in tools] if cold else [tools]
    costs: dict[Tool, Costs] = {}
    try:
        for group in groups:
            method = pool.resolve_method("fresh" if blocking else runner.untimed_method)
            with pool.worker_groups([which], set_up, method, variables) as worker_groups:
                _, workers, _ = next(worker_groups)
                if not cold:
                    workers.ask(messages.Call(None), messages.State, "first call")
                # A region is reached only by running its whole script.
                workers.timeout = 4 * PASS_LIMIT + 4 * (samples.pairs[-1].seconds if span else seconds * calls)
                for tool in group:
                    limit = PASS_LIMIT + 1.5 * seconds * (calls if samples.deciding.plain else 1)
                    order = messages.Profile(tool, calls, limit, span, runner.step_limits.usual)
                    with around(workers.processes[0].pid) if around and tool == "plain" else contextlib.nullcontext():
                        ranks = workers.ask(
                            order, Costs, "profile", cutoffs.stopping(workers, runner.cutoffs.seconds(which))
                        )
                    costs[tool] = max(ranks, key=lambda rank: rank.seconds)
    except SideError as error:
        if not costs:
            raise
        notes.append(f"Part of the profile of {pool.label(which)} is missing. {error}.")
    return costs


def _line_shares(stacks: list[Any], workload_file: str) -> dict[int, float]:
    total = sum(weight for _, weight in stacks)
    shares: dict[int, float] = {}
    for stack, weight in stacks:
        if stack[0][0] == workload_file:
            shares[stack[0][3]] = shares.get(stack[0][3], 0) + weight / total
    return shares


def _best_stacks(sample: Costs, trace: Costs) -> list[Any]:
    # One traced call is too little to go on when calls are short, or when only some of them stall.
    whole = not trace.cut_short and sample.threaded < 0.1 and sample.seconds > 0.005
    alike = whole and 1 / TRUSTED_OVERHEAD < trace.seconds / sample.seconds < TRUSTED_OVERHEAD
    # A region that runs once may be over before the first sample.
    return list((trace if alike or not sample.stacks else sample).stacks)


def _with_backward(stacks: list[Any], backward: list[Any]) -> list[Any]:
    """Move the time of the backward pass onto the forward code that caused it."""
    inside = [any(frame[0].endswith("torch/autograd/__init__.py") for frame in stack) for stack, _ in stacks]
    spent = sum(weight for (_, weight), is_inside in zip(stacks, inside, strict=True) if is_inside)
    if not backward or not spent:
        return stacks
    known = sum(weight for _, weight in backward)
    moved = min(spent, known)
    kept = [(stack, w * (1 - moved / spent if i else 1)) for (stack, w), i in zip(stacks, inside, strict=True)]
    return kept + [(stack, weight * moved / known) for stack, weight in backward]


def paths_of(sources: SourceFiles, stacks: list[Any], scale: float) -> list[tuple[Path, float]]:
    return [(tuple((sources.at(*frame[:3]), frame[3]) for frame in stack), w * scale) for stack, w in stacks]
