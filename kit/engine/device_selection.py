"""Choose the device to measure on. That the machine has a GPU does not mean that a side's torch can use it.

It cannot if the driver is too old for the build, if the build has no code for the card, or if it is for the CPU alone.
All the comparisons of a run share the choice, so a bisection on the GPU skips a release that cannot use it.
"""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from kit.base import commands, places, progress
from kit.base.digests import digest
from kit.base.errors import InputError
from kit.engine.workers.launcher import inherited_variables
from kit.envs.prepared import Prepared, Sides
from kit.inputs.arguments import takes
from kit.model.comparison import Which
from kit.model.frontend import format_option
from kit.model.plan import Step
from kit.timing import nvml
from kit.worker import probe

PROBE_SECONDS = 300
# NVIDIA's driver, and AMD's, whose cards answer to the same name in torch.
NVIDIA_FILE = "/dev/nvidiactl"
DRIVER_FILES = (NVIDIA_FILE, "/dev/kfd")
_HIDING = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


class DeviceChoice(NamedTuple):
    device: str
    # The side that made `auto` leave a GPU unused, and why.
    side: Which | None = None
    problem: str = ""
    advice: str = ""


def offered(asked: str) -> str:
    """Return the device that the machine offers, or refuse one that it lacks."""
    is_hidden = any(os.environ.get(name, "0").strip() in ("", "-1") for name in _HIDING)
    vendors = (path.read_text().strip() for path in Path("/sys/class/drm").glob("*/device/vendor"))
    present = {
        "cuda": not is_hidden and (bool(nvml.installed()) or any(map(os.path.exists, DRIVER_FILES))),
        "mps": sys.platform == "darwin" and platform.machine() == "arm64",
        "cpu": True,
        "simulated": True,
        # Most Intel GPUs only draw the screen, so one is used only when asked for.
        "xpu": asked == "xpu" and "0x8086" in vendors,
    }
    if asked == "auto":
        return next(name for name, is_there in present.items() if is_there)
    if not present[asked]:
        why = "CUDA_VISIBLE_DEVICES hides it" if is_hidden and asked == "cuda" else "no driver for one was found"
        raise InputError(
            f"The device {asked} was asked for, and this machine has none: {why}. "
            f"Use cpu{' or simulated' * (asked == 'cuda')}, or leave it out."
        )
    return asked


def choose(step: Step, sides: Sides) -> DeviceChoice:
    """Try the offered device with each side's torch. Both sides must run on the same one."""
    asked, device = step.settings.device, offered(step.settings.device)
    if device in ("cpu", "simulated") or not _depends_on_torch(step):
        return DeviceChoice(device)
    for which, side in sides.items():
        if "torch" not in side.record.packages or not (problem := _problem(side, device)):
            continue
        driver = f" The driver is {version}." if (version := nvml.driver()) else ""
        cause = f"{side.side.label} cannot use {device}: {problem}.{driver}"
        remedy = f"Use a build of torch that fits, from another {format_option('index')}"
        if asked != "auto":
            raise InputError(f"{cause} {remedy}, or use {format_option('device', 'cpu')}.")
        return DeviceChoice("cpu", which, cause, f"{remedy}, to measure on the GPU.")
    return DeviceChoice(device)


def _depends_on_torch(step: Step) -> bool:
    workload, modules = step.workload, step.workload.modules()
    is_told = takes(workload, "device") or "KIT_DEVICE" in workload.source or step.settings.device != "auto"
    # Beside JAX or CuPy, torch may only be there to load the data.
    return (is_told and "torch" in modules) if modules & {"jax", "cupy"} else (is_told or "torch" in modules)


def _problem(side: Prepared, device: str) -> str:
    """Importing torch takes long, so a success is remembered for this build, driver and GPU."""
    # A side that hides the GPU from itself does so on purpose.
    own = {name: value for name, value in side.variables.items() if name not in _HIDING}
    # Sides that borrow the host's torch link to the same file.
    files = [Path(folder, "torch", "version.py").resolve() for folder in side.search_path]
    build = [(file, file.stat().st_mtime_ns) for file in files if file.exists()] or side.key
    known = places.cache_folder("devices") / digest(build, own, device, nvml.driver(), [g.uuid for g in nvml.visible()])
    if known.exists():
        return ""
    progress.status(f"Trying {device} on {side.side.label}")
    try:
        command = [str(side.python), probe.__file__, device]
        done = commands.run(command, inherited_variables(side) | own, PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"one small kernel did not end in {PROBE_SECONDS} s"
    _, answered, problem = done.stdout.rpartition("\nproblem: ")
    if not answered:
        # A torch that cannot be imported fails on the CPU too, where the workload's own error says more.
        return "" if done.returncode > 0 else "one small kernel crashed"
    if not problem.strip():
        known.touch()
    return problem.strip()
