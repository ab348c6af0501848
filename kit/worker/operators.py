"""Record torch's operators or GPU kernels, and total the raw events within a time limit."""

from __future__ import annotations

import bisect
import re
import time
from collections import defaultdict
from typing import Any

from .messages import Costs
from .stacks import Stack, listed

BACKWARD = "autograd::engine::evaluate_function"
# torch records the calls into a GPU's runtime and driver among its operators, even if asked for the CPU alone.
_RUNTIME_CALL = re.compile(r"(cuda|cu|hip)[A-Z]\w*")


class Recording:
    def __init__(self, torch: Any, kernels: bool) -> None:
        self.kernels = kernels
        self.profiler: Any = None
        if hasattr(torch, "autograd"):
            self.profiler = _profiler(torch, kernels)

    def __enter__(self) -> Recording:
        if self.profiler is not None:
            self.profiler.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        if self.profiler is not None:
            self.profiler.__exit__(*error)

    def summarize(self, sequence: list[tuple[int, Stack]], limit: float) -> Costs:
        """Return each operator's own time and count, and backward time by the forward code behind it."""
        if self.profiler is None:
            return Costs()
        deadline = time.perf_counter() + limit
        events = self.profiler.kineto_results.events()
        spans = []
        for event in events:
            if time.perf_counter() > deadline:
                break
            # A launch or a wait is left to the operator that made it.
            if str(event.device_type()).endswith("CPU") != self.kernels and not _RUNTIME_CALL.fullmatch(event.name()):
                spans.append((event.start_thread_id(), *_span(event), event.name(), event.sequence_nr()))
        numbers = [number for number, _ in sequence]
        backward: dict[Stack, float] = defaultdict(float)
        for _, _, seconds, name, number in spans:
            place = bisect.bisect_right(numbers, number)
            if name.startswith(BACKWARD) and number >= 0 and place < len(sequence):
                backward[sequence[place][1]] += seconds
        totals = list(_totals(spans, nested=not self.kernels).items())
        return Costs(operators=totals, backward=listed(backward), operators_cut_short=time.perf_counter() > deadline)


def _profiler(torch: Any, kernels: bool) -> Any:
    profile = torch.autograd.profiler.profile
    if not kernels:
        profiler = profile(use_kineto=True)
    elif "use_device" in profile.__init__.__code__.co_varnames and not torch.__version__.startswith(
        ("2.1.", "2.2.", "2.3.")
    ):
        profiler = profile(use_kineto=True, use_cpu=False, use_device="cuda")
    else:
        profiler = profile(use_kineto=True, use_cpu=False, use_cuda=True)
    # torch's own parsing takes half a minute for 250,000 events.
    profiler._parse_kineto_results = lambda *_, **__: []
    return profiler


def _span(event: Any) -> tuple[float, float]:
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.duration_ns() / 1e9
    return event.start_us() * 1000, event.duration_us() / 1e6


def _totals(spans: list[Any], nested: bool) -> dict[str, list[float]]:
    totals: dict[str, list[float]] = defaultdict(lambda: [0, 0.0])
    around: list[tuple[int, float, str]] = []
    for thread, start, seconds, name, _ in sorted(spans, key=lambda span: (span[0], span[1], -span[2])):
        totals[name][0] += 1
        totals[name][1] += seconds
        if not nested:
            continue
        while around and (around[-1][0] != thread or around[-1][1] <= start):
            around.pop()
        if around:
            totals[around[-1][2]][1] -= seconds
        around.append((thread, start + round(seconds * 1e9), name))
    return totals
