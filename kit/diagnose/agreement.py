"""Decide whether the sides' outputs differ, and not merely from one run to the next."""

from kit import progress
from kit.diagnose.outputs import compare_saved, note_in
from kit.envs.preparing import SideError
from kit.measuring.pairing import Pairing
from kit.result import SIDES


def check_outputs(pairing: Pairing, may_restart: bool) -> None:
    comparison = pairing.comparison
    try:
        if not pairing.outputs and may_restart:
            _save_again(pairing)
        if pairing.outputs:
            _decide(pairing, may_restart)
    except SideError as error:
        comparison.outputs_detail = f"The run that checks the outputs failed. {error}."


def _decide(pairing: Pairing, may_restart: bool) -> None:
    comparison = pairing.comparison
    first = next(iter(pairing.outputs.values()))
    comparison.notes = {which: note for which in SIDES if (note := note_in(first[which]))}
    found = compare_saved(first["baseline"], first["candidate"])
    if found.differences and len(pairing.outputs) < 2:
        if not may_restart:
            comparison.outputs_detail = "They differed, but each side was not checked against itself."
            return
        _save_again(pairing)
    for later in list(pairing.outputs.values())[1:]:
        between = compare_saved(later["baseline"], later["candidate"]).differences
        for which in SIDES:
            # Both sides share a hash seed, so an order that follows it is no disagreement between them.
            if (found.differences or between) and (own := compare_saved(first[which], later[which]).differences):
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


def _save_again(pairing: Pairing) -> None:
    """Make a first call in newly started interpreters."""
    progress.status("Checking that each side agrees with itself")
    bench = pairing.bench
    method = bench.resolve_method("solo" if pairing.comparison.method == "solo" else "fresh")
    paths = pairing.output_paths()
    for group in [[which] for which in SIDES] if method == "solo" else [list(SIDES)]:
        with bench.teams(group, pairing.comparison.case, method, pairing.folder / "caches") as teams:
            for which, team, _ in teams:
                team.ask({"do": "first", "output": str(paths[which])}, "the first call")
    pairing.outputs[bench.generation] = paths
