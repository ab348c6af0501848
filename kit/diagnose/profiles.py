"""Profile one side in an untimed run."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from kit.bench.bench import Method
from kit.bench.pace import THOROUGH_CALLS
from kit.bench.pairing import Pairing
from kit.bench.team import Team
from kit.diagnose.agreement import make_first_call
from kit.diagnose.sources import Function, Sources
from kit.envs.preparing import SideError
from kit.model.result import Which
from kit.model.samples import MIB
from kit.worker.channel import Message

SAMPLE_SECONDS = 1.0
# How long a pass may spend beyond the call itself. After that it reports what it has.
PASS_LIMIT = 6.0
# A tracer places time exactly, but only code that it hardly slows keeps its proportions.
TRUSTED_OVERHEAD = 1.3

# Each function on the stack with its running line, outermost first.
Path = tuple[tuple[Function, int], ...]


@dataclass
class Profile:
    """Costs are per call of the workload."""

    sources: Sources
    paths: list[tuple[Path, float]] = field(default_factory=list)
    # Empty when the tracer was cut short, since partial counts would mislead.
    calls: Counter[Function] = field(default_factory=Counter)
    builtins: dict[tuple[Function, str], tuple[int, float]] = field(default_factory=dict)
    operators: dict[str, tuple[int, float]] = field(default_factory=dict)
    kernels: dict[str, tuple[int, float]] = field(default_factory=dict)
    # The share of the time on each line of the timed function.
    lines: dict[int, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def total(self) -> float:
        return sum(weight for _, weight in self.paths)

    @property
    def functions(self) -> list[Function]:
        return list(dict.fromkeys([*(f for path, _ in self.paths for f, _ in path), *self.calls]))


def profile(pairing: Pairing, which: Which) -> Profile:
    found = Profile(Sources(pairing.bench.prepared[which].search_path))
    replies = _run_passes(pairing, which, found.notes)
    trace = replies.get("trace", {})
    if trace and not trace["cut_short"]:
        for *where, count in trace["calls"]:
            function = found.sources.at(*where)
            found.calls[function] += count if function.short_name == where[1] else 0
    if pairing.bench.settings.judges_memory:
        found.paths = _paths(found.sources, trace["stacks"], 1 / MIB)
        if trace["cut_short"]:
            found.notes.append("Tracing ran out of time, so later allocations are missing.")
        return found
    seconds = getattr(pairing.comparison.deciding, which)
    found.lines = _line_shares(replies["sample"]["stacks"], pairing.bench.launchers[which].spec["path"])
    stacks = _with_backward(_best_stacks(replies["sample"], trace), trace)
    # The profile says where the time goes, and the pairs say how much there is.
    found.paths = _paths(found.sources, stacks, seconds / (sum(weight for _, weight in stacks) or 1))
    scale = min(1, seconds / trace["seconds"]) if trace else 1
    for *where, name, count, spent in trace.get("builtins", []):
        key = found.sources.at(*where), name
        before = found.builtins.get(key, (0, 0.0))
        found.builtins[key] = before[0] + count, before[1] + spent * scale
    found.operators = {name: (n, spent * scale) for name, (n, spent) in trace.get("operators", {}).items()}
    found.kernels = {name: (n, spent) for name, (n, spent) in replies.get("kernels", {}).get("operators", {}).items()}
    if any(reply.get("operators_cut_short") for reply in replies.values()):
        found.notes.append("There were too many operators or kernels to read in time, so their totals are partial.")
    return found


def _run_passes(pairing: Pairing, which: Which, notes: list[str]) -> dict[str, Message]:
    bench, comparison = pairing.bench, pairing.comparison
    on_gpu = comparison.device == "cuda"
    # Otherwise GPU time is charged to whichever line next waits for it.
    extra: Message = {"variables": {"CUDA_LAUNCH_BLOCKING": "1"}} if on_gpu else {}
    passes = ["sample", "trace", *["kernels"] * on_gpu]
    if bench.settings.judges_memory:
        passes, extra = ["trace"], {"trace": comparison.metric, "limit": 3 * PASS_LIMIT}
    cold = pairing.once or comparison.metric != "time"
    seconds = max(getattr(comparison.metrics["first_call" if cold else "time"], which), 1e-7)
    calls = 1 if cold else math.ceil(SAMPLE_SECONDS * (3 if comparison.ranks > 1 else 1) / seconds)
    if comparison.deciding.basis == "mean":
        calls = max(calls, min(THOROUGH_CALLS, int(PASS_LIMIT / seconds)))
    replies: dict[str, Message] = {}
    try:
        for group in [[name] for name in passes] if cold else [passes]:
            method: Method = bench.resolve_method("fresh" if on_gpu else comparison.method)
            caches = bench.owner.new_path("cache") if cold else pairing.folder / "caches"
            with bench.teams([which], comparison.case, method, caches, extra) as teams:
                _, team, _ = next(teams)
                if not cold:
                    make_first_call(pairing, which, team)
                for name in group:
                    replies[name] = _run_pass(team, name, calls, seconds)
    except SideError as error:
        if not replies:
            raise
        notes.append(f"Part of the profile of {comparison.label(which)} is missing. {error}.")
    return replies


def _run_pass(team: Team, name: str, calls: int, seconds: float) -> Message:
    team.timeout = 4 * PASS_LIMIT + 4 * seconds * calls
    order = {"do": "profile", "pass": name, "calls": calls, "limit": PASS_LIMIT + 1.5 * seconds}
    return max(team.ask(order, "the profile"), key=lambda reply: reply.get("seconds", 0))


def _line_shares(stacks: list[Any], workload_file: str) -> dict[int, float]:
    total = sum(weight for _, weight in stacks)
    shares: dict[int, float] = {}
    for stack, weight in stacks:
        if stack[0][0] == workload_file:
            shares[stack[0][3]] = shares.get(stack[0][3], 0) + weight / total
    return shares


def _best_stacks(sample: Message, trace: Message) -> list[Any]:
    # One traced call is too little to go on when calls are short, or when only some of them stall.
    whole = trace and not trace["cut_short"] and sample["threaded"] < 0.1 and sample["seconds"] > 0.005
    alike = whole and 1 / TRUSTED_OVERHEAD < trace["seconds"] / sample["seconds"] < TRUSTED_OVERHEAD
    return list((trace if alike else sample)["stacks"])


def _with_backward(stacks: list[Any], trace: Message) -> list[Any]:
    """Move the time of the backward pass onto the forward code that caused it."""
    backward = trace.get("backward")
    inside = [any(frame[0].endswith("torch/autograd/__init__.py") for frame in stack) for stack, _ in stacks]
    spent = sum(weight for (_, weight), is_inside in zip(stacks, inside, strict=True) if is_inside)
    if not backward or not spent:
        return stacks
    known = sum(weight for _, weight in backward)
    moved = min(spent, known)
    kept = [(stack, w * (1 - moved / spent if i else 1)) for (stack, w), i in zip(stacks, inside, strict=True)]
    return kept + [(stack, weight * moved / known) for stack, weight in backward]


def _paths(sources: Sources, stacks: list[Any], scale: float) -> list[tuple[Path, float]]:
    return [(tuple((sources.at(*frame[:3]), frame[3]) for frame in stack), w * scale) for stack, w in stacks]
