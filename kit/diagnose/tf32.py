"""Find out whether TF32 has had a part in the outputs. That it is allowed says nothing: it is by default."""

from pathlib import Path

from kit.base import progress
from kit.bench.pairing import Pairing
from kit.diagnose.outputs import compare_saved
from kit.model.comparison import SIDES, Which
from kit.worker.messages import Call, SetUp, State

# cuDNN and cuBLAS obey this, whatever the program has asked for.
TURNED_OFF = {"NVIDIA_TF32_OVERRIDE": "0"}
NOT_CHECKED = "They differ by as much as TF32 can explain, but whether it was used was not checked."


def earns_tolerance(pairing: Pairing, matched: list[tuple[Path, Path]], may_restart: bool) -> bool | None:
    """Return whether to compare these outputs with TF32's tolerance. Sides run again only if that decides.

    Return None if it does decide, and they may not.
    """
    if not pairing.tf32 or not any(compare_saved(*paths).differences for paths in matched):
        return False
    if any(compare_saved(*paths, tf32=True).differences for paths in matched):
        # They differ either way, and a side's own noise must not hide that.
        return True
    if not may_restart:
        return None
    progress.status("Checking whether TF32 changes the outputs")
    return any(_changes_output(pairing, which) for which in SIDES)


def _changes_output(pairing: Pairing, which: Which) -> bool:
    """Make one untimed call with TF32 and one without, in new processes that have the same hash seed."""
    bench, method = pairing.bench, pairing.bench.resolve_method("solo")
    usual, exact = (pairing.folder / which / name for name in ("with.tf32", "without.tf32"))
    for path, variables in ((usual, {}), (exact, TURNED_OFF)):
        with bench.teams([which], SetUp(pairing.series.case), method, variables) as teams:
            for _, team, _ in teams:
                team.ask(Call(str(path)), State, "first call")
    return bool(compare_saved(usual, exact).differences)
