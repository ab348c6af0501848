"""Find out whether TF32 has had a part in the outputs. That it is allowed says nothing: it is by default.

From Ampere on, cuDNN computes float32 convolutions in TF32, which keeps as many digits as float16. Outputs get that
tolerance only if torch's settings allow TF32, and a side's own output changes when it is turned off. A sweep does not
check that, and says `unknown`. Triton's kernels are not among NVIDIA's libraries, so TF32 in them alone may not earn
the tolerance.
"""

from pathlib import Path

from kit.base import progress
from kit.engine.outputs.differences import compare_saved
from kit.engine.pairs.runner import PairRunner
from kit.model.comparison import SIDES, Which
from kit.worker.messages import Call, SetUp, State

# cuDNN and cuBLAS obey this, whatever the program has asked for.
TURNED_OFF = {"NVIDIA_TF32_OVERRIDE": "0"}
NOT_CHECKED = "They differ by as much as TF32 can explain, but whether it was used was not checked."


def earns_tolerance(runner: PairRunner, matched: list[tuple[Path, Path]], may_restart: bool) -> bool | None:
    """Return whether to compare these outputs with TF32's tolerance. Sides run again only if that decides.

    Return None if it does decide, and they may not.
    """
    if not runner.outputs.tf32 or not any(compare_saved(*paths).differences for paths in matched):
        return False
    if any(compare_saved(*paths, tf32=True).differences for paths in matched):
        # They differ either way, and a side's own noise must not hide that.
        return True
    if not may_restart:
        return None
    progress.status("Checking whether TF32 changes the outputs")
    return any(_changes_output(runner, which) for which in SIDES)


def _changes_output(runner: PairRunner, which: Which) -> bool:
    """Make one untimed call with TF32 and one without, in new processes that have the same hash seed."""
    pool, method = runner.pool, runner.pool.resolve_method("solo")
    usual, exact = (runner.outputs.folder / which / name for name in ("with.tf32", "without.tf32"))
    for path, variables in ((usual, {}), (exact, TURNED_OFF)):
        with pool.worker_groups([which], SetUp(runner.samples.case), method, variables) as worker_groups:
            for _, workers, _ in worker_groups:
                workers.ask(Call(str(path), step_limit=runner.step_limits.usual), State, "first call")
    return bool(compare_saved(usual, exact).differences)
