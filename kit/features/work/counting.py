"""Count a step's work in place of timing it. Only `tensor_memory`, which is itself a count, gets a verdict.

A record has each operator's shapes, dtypes, FLOPs and bytes, the waits and copies, and what `torch.compile` did.
Building a model and moving it are not work. The backward pass is charged to the forward line that caused it.
"""

import contextlib
from collections.abc import Iterator, Sequence

from kit.base import locks, progress
from kit.base.figures import MIB
from kit.engine.workers.pool import WorkerPool
from kit.envs.prepared import SideError, Sides
from kit.features.work import differences
from kit.features.work.probe.messages import Order
from kit.features.work.records import Record, record
from kit.model.comparison import SIDES, Comparison, Failure, Metric, Verdict, Which
from kit.model.frontend import format_option
from kit.model.plan import Step

METRIC = "tensor_memory"


def count(step: Step, sides: Sides, device: str, cases: Sequence[Comparison]) -> Iterator[Comparison]:
    """Yield each of these comparisons with its work and its verdict, or its failure."""
    is_simulated = device == "simulated"
    with locks.machine(), contextlib.closing(WorkerPool(step, sides, "cuda" if is_simulated else device)) as pool:
        for launcher in pool.launchers.values():
            # A library may look for a GPU as it is imported, so the probe comes first.
            launcher.program = launcher.program._replace(imports=[(1, "import torch")])
            launcher.variables |= {"CUDA_VISIBLE_DEVICES": ""} if is_simulated else {}
        for comparison in cases:
            progress.status(f"Counting the work of {step.candidate.label} and {step.baseline.label}")
            counted = comparison.model_copy(update={"device": device})
            try:
                _count(pool, counted, order_for(pool, is_simulated))
            except SideError as error:
                counted.fail(error.failure)
            yield counted


def order_for(pool: WorkerPool, is_simulated: bool, lines: tuple[int, int] | None = None) -> Order:
    """Return the probe's order. Two calls are recorded where there can be two, since the first fills caches."""
    workload = pool.step.workload
    has_one_script = not any(pool.line_numbers.values())
    is_once = workload.runs_whole or pool.settings.once or pool.settings.metric == "first_call"
    lines = (lines or workload.lines) if workload.runs_whole and has_one_script else None
    return Order(is_simulated, 1 if is_once else 2, workload.name, lines)


def _count(pool: WorkerPool, comparison: Comparison, order: Order) -> None:
    # Two sides may not fit on a real device.
    method = pool.resolve_method("fresh" if order.is_simulated else "solo")
    groups = [list(SIDES)] if order.is_simulated else [[which] for which in SIDES]
    records: dict[Which, Record] = {}
    for group in groups:
        records |= record(pool, group, comparison.case, method, order)
    old, new = (records[which] for which in SIDES)
    if not any(counts for side in (old, new) for counts in side.calls):
        advice = f"Work in other processes or libraries cannot be counted. Change {format_option('device')}."
        raise SideError(Failure(kind="mismatch", cause="The workload ran none of torch's operators", advice=advice))
    work = differences.compare(old, new)
    if not work.is_same or old.peak != new.peak:
        work = differences.compare(old, new, record(pool, ["baseline"], comparison.case, method, order)["baseline"])
    comparison.work, comparison.method = work, "counted"
    comparison.outputs_detail = "A simulated GPU does not compute the real outputs."
    comparison.imported = {which: records[which].imported for which in SIDES}
    judge(comparison, old, new, pool.settings.metric)


def _peaks(old: Record, new: Record, margin: float, is_steady: bool) -> Metric:
    ratio = max(new.peak, 1) / max(old.peak, 1)
    verdict: Verdict = "regressed" if ratio > 1 + margin else "improved" if ratio < 1 / (1 + margin) else "unchanged"
    bounds = {"low": ratio, "high": ratio} if is_steady else {}
    sizes = {"baseline": old.peak / MIB, "candidate": new.peak / MIB, "unit": "MiB"}
    return Metric.model_validate(
        {"verdict": verdict if is_steady else "inconclusive", "ratio": ratio, "pairs": 1, **bounds, **sizes}
    )


def judge(comparison: Comparison, old: Record, new: Record, asked: str) -> None:
    """More tensors are more GPU memory, but as many tensors say nothing of the time, or of what kernels allocate."""
    is_steady = comparison.work is not None and comparison.work.is_steady
    comparison.metrics = {METRIC: _peaks(old, new, comparison.margin, is_steady)}
    main = "time" if asked == "all" else asked
    comparison.judged = list(dict.fromkeys([main, *[METRIC] * (asked in ("all", "gpu_memory"))]))
    verdict = comparison.metrics[METRIC].verdict
    decides = asked == METRIC or (METRIC in comparison.judged and verdict == "regressed")
    comparison.metric, comparison.verdict = (METRIC, verdict) if decides else (main, "inconclusive")
