"""Decide whether the sides' outputs differ, and not merely from one run to the next."""

from pathlib import Path

from kit.base import progress
from kit.bench.pairing import Pairing
from kit.bench.team import Team
from kit.diagnose.outputs import compare_saved, note_in
from kit.envs.preparing import SideError
from kit.model.result import SIDES, Which


def check_outputs(pairing: Pairing, may_restart: bool) -> None:
    try:
        # A resumed run starts with no outputs, so it may need both a first and a witness.
        for _ in range(2 * may_restart):
            if not _matched(pairing) or needs_witness(pairing):
                _save_again(pairing)
    except SideError as error:
        pairing.comparison.outputs_detail = f"The run that checks the outputs failed. {error}."
        return
    if _matched(pairing):
        _decide(pairing)


def _matched(pairing: Pairing) -> list[tuple[Path, Path]]:
    """Return the outputs that both sides made under the same hash seed."""
    old, new = (pairing.outputs(which) for which in SIDES)
    return [(old[generation], new[generation]) for generation in old if generation in new]


def needs_witness(pairing: Pairing) -> bool:
    """A difference counts only once each side has repeated its output in a separately started interpreter."""
    alone = any(len(pairing.outputs(which)) < 2 for which in SIDES)
    return alone and any(compare_saved(*paths).differences for paths in _matched(pairing))


def _decide(pairing: Pairing) -> None:
    comparison, matched = pairing.comparison, _matched(pairing)
    comparison.notes = {which: note for which, path in zip(SIDES, matched[0], strict=True) if (note := note_in(path))}
    if needs_witness(pairing):
        comparison.outputs_detail = "They differed, but each side was not checked against itself."
        return
    each = [compare_saved(*paths) for paths in matched]
    found = next((one for one in each if one.differences), each[0])
    for which in SIDES if found.differences else ():
        first, *later = pairing.outputs(which).values()
        if own := [text for path in later for text in compare_saved(first, path).differences]:
            comparison.outputs_detail = f"{comparison.label(which)} differs from itself: {own[0]}."
            return
    if found.differences:
        more = len(found.differences) - 1
        comparison.outputs = "different"
        comparison.outputs_detail = found.differences[0] + (f". Other places that differ: {more}." if more else ".")
    elif found.unknown:
        comparison.outputs_detail = f"They cannot be compared: {found.unknown[0]}."
    else:
        comparison.outputs = "same"
        comparison.outputs_detail = "identical." if found.exact else "equal to within rounding."


def make_first_call(pairing: Pairing, which: Which, team: Team) -> None:
    path = pairing.output_path(which)
    team.ask({"do": "first", "output": path and str(path)}, "the first call")


def _save_again(pairing: Pairing) -> None:
    progress.status("Checking that each side agrees with itself")
    bench = pairing.bench
    method = bench.resolve_method("solo" if pairing.comparison.method == "solo" else "fresh")
    for group in [[which] for which in SIDES] if method == "solo" else [list(SIDES)]:
        with bench.teams(group, pairing.comparison.case, method, pairing.folder / "caches") as teams:
            for which, team, _ in teams:
                make_first_call(pairing, which, team)
