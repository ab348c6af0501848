"""Have each side's worker record its work."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from kit.engine.pairs.imported import check_imported
from kit.engine.workers.pool import WorkerPool
from kit.features.work.probe import messages
from kit.features.work.probe.messages import Operation, Order, Place
from kit.model.comparison import Imported, Method, Which
from kit.model.plan import Case
from kit.model.settings import WHOLE_SCRIPT
from kit.worker.messages import Costs, Describe, Profile, SetUp, State, StepLimit

PROBE = "features.work.probe.recording"
# A training is stopped after this many steps: one that creates the optimizer's state, and one like all the rest.
STEPS = 2

Counts = Counter[tuple[Place, Operation]]


class Record(NamedTuple):
    """One side's work. Each call's counts are in the order in which they first ran."""

    calls: list[Counts]
    peak: int
    at_peak: Counter[tuple[Place, int]]
    stand_ins: list[str]
    code: dict[str, list[str]]
    imported: dict[str, Imported]


def record(pool: WorkerPool, sides: Sequence[Which], case: Case, method: Method, order: Order) -> dict[Which, Record]:
    """Nothing is timed, so the sides run at the same time."""
    limit = StepLimit() if pool.settings.lines == WHOLE_SCRIPT or order.lines else StepLimit(steps=STEPS)
    with pool.worker_groups(sides, SetUp(case, probe=(PROBE, order)), method) as groups:
        started = {which: workers for which, workers, _ in groups}
        for workers in started.values():
            workers.send(Profile("probe", order.calls, pool.settings.timeout, step_limit=limit))
        records = {}
        for which, workers in started.items():
            recorded = workers.collect(Costs, "first call")[0].probed
            state = workers.ask(Describe(), State, "first call")[0]
            records[which] = _read(recorded, check_imported(which, pool.prepared[which], state))
    return records


def _read(fields: list[Any], imported: dict[str, Imported]) -> Record:
    sent = messages.Record(*fields)
    calls = [
        Counter({(Place(*_frozen(place)), Operation(*_frozen(operation))): count for place, operation, count in call})
        for call in sent.calls
    ]
    at_peak = Counter({(Place(*_frozen(place)), size): count for place, size, count in sent.at_peak})
    return Record(calls, sent.peak, at_peak, sent.stand_ins, sent.code, imported)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
