"""Decide whether the sides' outputs differ, and not merely from one run to the next."""

from pathlib import Path
from typing import NamedTuple

from kit.base import progress
from kit.base.figures import listed
from kit.bench.pairing import Pairing, together
from kit.bench.team import Team
from kit.diagnose import tf32
from kit.diagnose.outputs import compare_saved, kind_of, note_in
from kit.envs.preparing import SideError
from kit.model.comparison import SIDES, Outputs, Which
from kit.worker.messages import Call, SetUp, State


class Agreement(NamedTuple):
    outputs: Outputs
    detail: str
    notes: dict[Which, str]
    # The side whose later calls stop returning what its first did.
    lapses: Which | None = None


def check_outputs(pairing: Pairing, may_restart: bool) -> Agreement | None:
    """Return None if the sides have saved no outputs to compare."""
    try:
        if may_restart and not _matched(pairing):
            # A resumed run starts with none.
            _save_again(pairing)
        if (is_earned := tf32.earns_tolerance(pairing, _matched(pairing), may_restart)) is None:
            return Agreement("unknown", tf32.NOT_CHECKED, {})
        pairing.tf32 = is_earned
        if may_restart and needs_witness(pairing):
            _save_again(pairing)
            pairing.tf32 = is_earned
    except SideError as error:
        return Agreement("unknown", f"The run that checks the outputs failed. {error}.", {})
    if not (matched := _matched(pairing)):
        return None
    notes = {which: note for which, path in zip(SIDES, matched[0], strict=True) if (note := note_in(path))}
    outputs, detail = _decide(pairing)
    if outputs == "same" and (lapse := _lapse(pairing)):
        return lapse._replace(notes=notes)
    return Agreement(outputs, detail, notes)


def lapsing_side(pairing: Pairing) -> Which | None:
    lapse = _lapse(pairing)
    return lapse.lapses if lapse else None


def _lapse(pairing: Pairing) -> Agreement | None:
    """The first calls agree. See whether a late call on one side alone departs from its first."""
    calls = {
        which: (pairing.outputs(which).get(pairing.late_generation), pairing.late_output(which)) for which in SIDES
    }
    saved = {which: (first, late) for which, (first, late) in calls.items() if first and late.exists()}
    if len(saved) < len(SIDES):
        return None
    changed = {which: found[0] for which in SIDES if (found := compare_saved(*saved[which], pairing.tf32).differences)}
    reshaped = [which for which in changed if kind_of(saved[which][0]) != kind_of(saved[which][1])]
    # A workload that keeps state changes on both sides, and that says nothing.
    odd = reshaped or list(changed)
    if len(odd) != 1:
        return None
    [which] = odd
    text = f"the first calls agree, but on {pairing.bench.label(which)} alone a later call's {changed[which]}."
    if reshaped or len(set(pairing.late_calls.values())) == 1:
        return Agreement("different", text, {}, which)
    return Agreement("unknown", f"The sides made unequal numbers of calls, and {text}", {})


def _matched(pairing: Pairing) -> list[tuple[Path, Path]]:
    """Return the outputs that both sides made under the same hash seed."""
    old, new = (pairing.outputs(which) for which in SIDES)
    return [(old[generation], new[generation]) for generation in old if generation in new]


def needs_witness(pairing: Pairing) -> bool:
    """A difference counts only once each side has repeated its output in a separately started interpreter."""
    alone = any(len(pairing.outputs(which)) < 2 for which in SIDES)
    return alone and differ(pairing)


def differ(pairing: Pairing) -> bool:
    return any(compare_saved(*paths, pairing.tf32).differences for paths in _matched(pairing))


def _decide(pairing: Pairing) -> tuple[Outputs, str]:
    if needs_witness(pairing):
        return "unknown", "They differed, but each side was not checked against itself."
    each = [compare_saved(*paths, pairing.tf32) for paths in _matched(pairing)]
    found = next((one for one in each if one.differences), each[0])
    if not found.differences and found.unknown:
        return "unknown", f"They cannot be compared: {found.unknown[0]}."
    if not found.differences:
        rounding = "the rounding of TF32, which can be 0.5%" if pairing.tf32 else "rounding"
        what = f" That is judged by {listed(found.compared)}." if found.compared else ""
        return "same", ("identical." if found.exact else f"equal to within {rounding}.") + what
    for which in SIDES:
        first, *later = pairing.outputs(which).values()
        if own := [text for path in later for text in compare_saved(first, path, pairing.tf32).differences]:
            return "unknown", f"{pairing.bench.label(which)} differs from itself: {own[0]}."
    more = len(found.differences) - 1
    return "different", found.differences[0] + (f". Other places that differ: {more}." if more else ".")


def make_first_call(pairing: Pairing, which: Which, team: Team) -> None:
    path = pairing.output_path(which)
    pairing.tf32 |= team.ask(Call(str(path) if path else None), State, "first call")[0].tf32


def _save_again(pairing: Pairing) -> None:
    progress.status("Checking that each side agrees with itself")
    bench = pairing.bench
    method = bench.resolve_method("solo" if pairing.series.method in ("apart", "solo") else "fresh")
    for group in together(SIDES, method):
        with bench.teams(group, SetUp(pairing.series.case), method) as teams:
            for which, team, _ in teams:
                make_first_call(pairing, which, team)
