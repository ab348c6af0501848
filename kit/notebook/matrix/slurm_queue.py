"""Ask Slurm about jobs, and cancel them. This uses squeue, since many clusters have no sacct."""

import os
import subprocess
import time
from collections.abc import Collection
from dataclasses import dataclass

from kit.base.errors import RunError

DEATHS = {
    "CANCELLED": "was cancelled",
    "PREEMPTED": "was preempted",
    "TIMEOUT": "reached its time limit (raise `time` under `slurm`)",
    "DEADLINE": "missed its deadline",
    "NODE_FAIL": "was lost to a node failure",
    "BOOT_FAIL": "was lost to a node failure",
    "OUT_OF_MEMORY": "ran out of memory (raise `memory` under `slurm`)",
    "FAILED": "failed before its command could finish",
    "REVOKED": "was revoked",
}


@dataclass(frozen=True)
class Status:
    id: str
    state: str
    reason: str

    @property
    def ended(self) -> bool:
        return self.state == "COMPLETED" or self.state in DEATHS

    @property
    def queued(self) -> bool:
        return self.state in ("PENDING", "CONFIGURING") or self.state.startswith(("REQUEUE", "RESV_"))

    @property
    def never_starts(self) -> bool:
        """Slurm accepts a job that asks for more than any one job may have, and holds it for ever."""
        return self.queued and (self.reason == "PartitionTimeLimit" or "PerJob" in self.reason)


def statuses(patience: float = 0) -> dict[str, Status]:
    """Return this user's jobs by job name, trying for `patience` seconds while Slurm does not answer."""
    command = ["squeue", "--all", "--noheader", "--states=all", f"--user={os.getuid()}", "-o", "%i|%T|%r|%j"]
    deadline = time.monotonic() + patience
    while (answer := _ask(command)).returncode:
        if time.monotonic() >= deadline:
            raise RunError(
                f"Slurm does not answer: {answer.stderr.strip()}\nWhen `squeue` works, run the same command again."
            )
        time.sleep(5)
    rows = (line.split("|", 3) for line in answer.stdout.splitlines())
    return {row[3]: Status(*row[:3]) for row in rows if len(row) == 4}


def cancel(job_names: Collection[str], wait: float = 15) -> None:
    """Cancel jobs, and wait for them to end so that nothing writes results after the caller has left."""
    deadline = time.monotonic() + wait
    cancelled: set[str] = set()
    while job_names and time.monotonic() < deadline:
        live = {status.id for name, status in statuses().items() if name in job_names and not status.ended}
        if not live:
            return
        if live - cancelled:
            _ask(["scancel", *sorted(live - cancelled)])
            cancelled |= live
        time.sleep(0.3)


def _ask(command: list[str]) -> subprocess.CompletedProcess[str]:
    # A user's own defaults, such as SQUEUE_PARTITION, would hide jobs.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        return subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 1, "", str(error))
