"""The machine: what it is, which device to use, and what else it is doing."""

import contextlib
import hashlib
import os
import platform
import re
import sys
import time
from pathlib import Path

import psutil

from kit.model.result import Machine
from kit.timing import nvml

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Only these reach a report, since the others may hold anything.
RECORDED_VARIABLES = (
    *THREAD_VARIABLES,
    "OMP_WAIT_POLICY",
    "OMP_PROC_BIND",
    "GOMP_SPINCOUNT",
    "KMP_BLOCKTIME",
    "KMP_AFFINITY",
    "MALLOC_ARENA_MAX",
    "PYTHONMALLOC",
    "CUDA_MODULE_LOADING",
    "CUDA_LAUNCH_BLOCKING",
    "NVIDIA_TF32_OVERRIDE",
    "PYTORCH_CUDA_ALLOC_CONF",
    "TOKENIZERS_PARALLELISM",
)


def _read(path: str | Path) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text()
    return ""


def cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def cpu_quota(root: Path = Path("/sys/fs/cgroup"), membership: str | None = None) -> float | None:
    """Return the tightest cgroup limit, in cores. Both cgroup versions occur, and any ancestor may set it."""
    membership = _read("/proc/self/cgroup") if membership is None else membership
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in membership.splitlines()]
    limits = []
    for folder in {top / part for top in (root, root / "cpu") for g in [*groups, Path()] for part in (g, *g.parents)}:
        words = _read(folder / "cpu.max").split()
        words = words or (_read(folder / "cpu.cfs_quota_us") + " " + _read(folder / "cpu.cfs_period_us")).split()
        if len(words) == 2 and words[0].isdigit():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits, default=None)


def usable_cores() -> int:
    return max(1, int(min(len(cores()), cpu_quota() or sys.maxsize)))


def describe() -> Machine:
    model = re.search(r"model name\s*:\s*(.*)", _read("/proc/cpuinfo"))
    machine = Machine(
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpu=model[1] if model else platform.processor() or platform.machine(),
        cores=len(cores()),
        quota=cpu_quota(),
        memory_gib=round(psutil.virtual_memory().total / 2**30, 1),
        gpus=nvml.visible_names(),
        driver=nvml.driver(),
        variables={name: os.environ[name] for name in RECORDED_VARIABLES if name in os.environ},
    )
    secret = _read("/etc/machine-id") + platform.node() + machine.model_dump_json(exclude={"memory_gib"})
    machine.identity = hashlib.sha256(secret.encode()).hexdigest()[:12]
    return machine


def current_core() -> int:
    """The scheduler has just woken this process, and so has picked a core that is free, if any is."""
    return int(psutil.Process().cpu_num()) if sys.platform == "linux" else 0


def busy_seconds() -> float:
    """Return the CPU time that anything has used on our cores, or that the hypervisor has taken from them."""
    times = psutil.cpu_times(percpu=True)
    fields = ("user", "nice", "system", "steal")
    return float(sum(getattr(times[core], f, 0) for core in cores() if core < len(times) for f in fields))


def load_now(seconds: float = 0.5) -> float:
    """Return the cores that are in use while this process waits."""
    before = busy_seconds()
    time.sleep(seconds)
    return (busy_seconds() - before) / seconds


def throttle_count() -> int:
    counters = Path("/sys/devices/system/cpu").glob("cpu*/thermal_throttle/*_throttle_count")
    return sum(int(_read(path) or 0) for path in counters)


def oom_kills() -> int:
    match = re.search(r"oom_kill (\d+)", _read("/proc/vmstat"))
    return int(match[1]) if match else 0
