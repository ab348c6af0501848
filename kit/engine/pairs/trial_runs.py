"""Run a suite's benchmark to its end on each side before it is timed.

A timed worker never gets past the call that it times, so only here do a test's assertions and its teardown count.
"""

from kit.engine.workers.pool import WorkerPool
from kit.envs.prepared import SideError
from kit.model.comparison import SIDES, Failure, Method, Which
from kit.model.plan import Case
from kit.worker.messages import SetUp, Tried, Try


def is_single_call(pool: WorkerPool, case: Case, method: Method) -> bool:
    """Return whether the benchmark asks to be called only once. Raise if either side does not get through it."""
    failed: dict[Which, Failure] = {}
    once = False
    for which in SIDES:
        try:
            with pool.worker_groups([which], SetUp(case, is_trial=True), method) as worker_groups:
                _, workers, _ = next(worker_groups)
                once |= workers.ask(Try(), Tried, "trial run")[0].once
        except SideError as error:
            failed[which] = error.failure
    if failed:
        raise SideError(_told(pool, failed))
    return once


def _told(pool: WorkerPool, failed: dict[Which, Failure]) -> Failure:
    """An error says more than a skip. Either says which side is free of it."""
    which = min(failed, key=lambda side: failed[side].kind == "unsupported")
    failure = failed[which]
    failure.baseline_ran = "baseline" not in failed
    for other in set(SIDES) - failed.keys():
        failure.cause = f"It runs only on {pool.label(other)}. On {pool.label(which)}: {failure.cause}"
    if len(failed) == len(SIDES) and all(failure.kind != "unsupported" for failure in failed.values()):
        failure.cause = f"It fails on both sides. {failure.cause}"
    return failure
