"""Decide whether the sides' outputs differ, and not merely from one run to the next.

If the first calls agree, a late call on each side must also agree with that side's first.
"""

from typing import NamedTuple

from kit.base import progress
from kit.base.figures import listed
from kit.engine.outputs.differences import compare_saved, note_in
from kit.engine.pairs import tf32
from kit.engine.pairs.runner import PairRunner, together
from kit.engine.workers.group import WorkerGroup
from kit.envs.prepared import SideError
from kit.model.comparison import SIDES, Outputs, Which
from kit.worker.messages import Call, SetUp, State


class Agreement(NamedTuple):
    outputs: Outputs
    detail: str
    notes: dict[Which, str]


def check_outputs(runner: PairRunner, may_restart: bool) -> Agreement | None:
    """Return None if the sides have saved no outputs to compare."""
    saved = runner.outputs
    if runner.pool.step.workload.command:
        return Agreement("unknown", "What a command prints or writes is not compared.", {})
    if any(pair.candidate.cut_off for pair in runner.samples.pairs):
        return Agreement("unknown", "The slow side was stopped before it had any.", {})
    try:
        if may_restart and not saved.matched():
            # A resumed run starts with none.
            _save_again(runner)
        if (is_earned := tf32.earns_tolerance(runner, saved.matched(), may_restart)) is None:
            return Agreement("unknown", tf32.NOT_CHECKED, {})
        saved.tf32 = is_earned
        if may_restart and saved.need_witness():
            _save_again(runner)
            saved.tf32 = is_earned
    except SideError as error:
        return Agreement("unknown", f"The run that checks the outputs failed. {error}.", {})
    if not (matched := saved.matched()):
        return None
    notes = {which: note for which, path in zip(SIDES, matched[0], strict=True) if (note := note_in(path))}
    outputs, detail = _decide(runner)
    if outputs == "same" and runner.samples.pairs[-1].stopped:
        detail += " That covers only the steps that were run."
    if outputs == "same" and (lapse := saved.lapse()):
        text = f"the first calls agree, but on {runner.pool.label(lapse.side)} alone a later call's {lapse.difference}."
        if lapse.is_certain:
            return Agreement("different", text, notes)
        return Agreement("unknown", f"The sides made unequal numbers of calls, and {text}", notes)
    return Agreement(outputs, detail, notes)


def _decide(runner: PairRunner) -> tuple[Outputs, str]:
    saved = runner.outputs
    if saved.need_witness():
        return "unknown", "They differed, but each side was not checked against itself."
    differences = [compare_saved(*paths, saved.tf32) for paths in saved.matched()]
    difference = next((one for one in differences if one.differences), differences[0])
    if not difference.differences and difference.unknown:
        return "unknown", f"They cannot be compared: {difference.unknown[0]}."
    if not difference.differences:
        rounding = "the rounding of TF32, which can be 0.5%" if saved.tf32 else "rounding"
        what = f" That is judged by {listed(difference.compared)}." if difference.compared else ""
        return "same", ("identical." if difference.exact else f"equal to within {rounding}.") + what
    for which in SIDES:
        first, *later = saved.first_calls(which).values()
        if own := [text for path in later for text in compare_saved(first, path, saved.tf32).differences]:
            return "unknown", f"{runner.pool.label(which)} differs from itself: {own[0]}."
    more = len(difference.differences) - 1
    return "different", difference.differences[0] + (f". Other places that differ: {more}." if more else ".")


def _make_first_call(runner: PairRunner, which: Which, workers: WorkerGroup) -> None:
    path = runner.outputs.next_path(which, runner.pool.generation)
    order = Call(str(path) if path else None, step_limit=runner.step_limits.usual)
    runner.outputs.tf32 |= workers.ask(order, State, "first call")[0].tf32


def _save_again(runner: PairRunner) -> None:
    progress.status("Checking that each side agrees with itself")
    pool = runner.pool
    method = pool.resolve_method("solo" if runner.samples.method in ("apart", "solo") else "fresh")
    for group in together(SIDES, method):
        with pool.worker_groups(group, SetUp(runner.samples.case), method) as worker_groups:
            for which, workers, _ in worker_groups:
                _make_first_call(runner, which, workers)
