"""A real one-node Slurm cluster for tests."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts" / "slurm-test-cluster"
REASON = "needs root, and Debian's slurm-wlm and munge"


def available() -> bool:
    """Return whether a cluster can be started. Under CI, raise instead of letting a test be skipped."""
    path = os.environ.get("PATH", "") + ":/usr/sbin"
    tools = ("slurmctld", "slurmd", "munged", "sbatch", "ss")
    ready = os.geteuid() == 0 and all(shutil.which(tool, path=path) for tool in tools)
    if not ready and os.environ.get("CI"):
        raise RuntimeError(f"CI is set, so the Slurm tests must run. Their cluster {REASON}.")
    return ready


@contextmanager
def running_cluster(folder: Path) -> Iterator[dict[str, str]]:
    """Yield the variables to add to the environment. The cluster has 4 CPUs and one partition, `test`."""
    subprocess.run([SCRIPT, "start", folder], check=True, stdout=subprocess.DEVNULL)
    try:
        yield {"SLURM_CONF": str(folder.resolve() / "slurm.conf")}
    finally:
        subprocess.run([SCRIPT, "stop", folder], check=True)
