"""Ask each side which benchmarks a suite has. That can depend on the release, so only the sides can say."""

import contextlib

from kit.engine.workers import failures
from kit.engine.workers.pool import WorkerPool
from kit.envs.prepared import SideError, Sides
from kit.model.comparison import SIDES, Failure, Which
from kit.model.plan import Step
from kit.worker.messages import ListBenchmarks, Listed, Raised, Ready

# For each file: whether each of its benchmarks measures memory, or why the file could not be read.
Listing = dict[str, dict[str, bool] | Failure]


def benchmarks(step: Step, prepared: Sides, device: str) -> dict[Which, Listing | Failure]:
    by_side: dict[Which, Listing | Failure] = {}
    with contextlib.closing(WorkerPool(step, prepared, device)) as pool, contextlib.ExitStack() as held:
        worker_groups = {which: pool.launchers[which].start_fresh(1) for which in SIDES}
        for which, workers in worker_groups.items():
            held.callback(workers.dismiss)
            try:
                workers.collect(Ready, "imports")
                workers.send(ListBenchmarks())
            except SideError as error:
                by_side[which] = error.failure
        for which in worker_groups.keys() - by_side.keys():
            try:
                listed = worker_groups[which].collect(Listed, "imports")[0]
            except SideError as error:
                by_side[which] = error.failure
                continue
            broken = {label: failures.from_error(Raised(*fields), "imports") for label, fields in listed.errors.items()}
            by_side[which] = {**listed.benchmarks, **broken}
    return {which: by_side[which] for which in SIDES}
