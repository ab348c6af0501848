"""Run a suite's benchmark to its end on each side before it is timed.

A timed worker never gets past the call that it times, so only here do a test's assertions and its teardown count.
"""

from kit.bench.bench import Bench
from kit.envs.preparing import SideError
from kit.model.comparison import SIDES, Failure, Method, Which
from kit.model.plan import Case
from kit.worker.messages import SetUp, Tried, Try


def is_single_call(bench: Bench, case: Case, method: Method) -> bool:
    """Return whether the benchmark asks to be called only once. Raise if either side does not get through it."""
    failed: dict[Which, Failure] = {}
    once = False
    for which in SIDES:
        try:
            with bench.teams([which], SetUp(case, is_trial=True), method) as teams:
                _, team, _ = next(teams)
                once |= team.ask(Try(), Tried, "trial run")[0].once
        except SideError as error:
            failed[which] = error.failure
    if failed:
        raise SideError(_told(bench, failed))
    return once


def _told(bench: Bench, failed: dict[Which, Failure]) -> Failure:
    """An error says more than a skip. Either says which side is free of it."""
    which = min(failed, key=lambda each: failed[each].kind == "unsupported")
    failure = failed[which]
    failure.baseline_ran = "baseline" not in failed
    for other in set(SIDES) - failed.keys():
        failure.cause = f"It runs only on {bench.label(other)}. On {bench.label(which)}: {failure.cause}"
    if len(failed) == len(SIDES) and all(each.kind != "unsupported" for each in failed.values()):
        failure.cause = f"It fails on both sides. {failure.cause}"
    return failure
