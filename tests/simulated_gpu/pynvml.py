"""NVML over the simulated cards. It raises the real library's own errors, where real drivers raise them."""

import importlib.machinery
import importlib.util
import os
import sys
from types import SimpleNamespace

import cards

_elsewhere = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_spec = importlib.machinery.PathFinder.find_spec("pynvml", _elsewhere)
_spec.name = _spec.loader.name = "real_pynvml"
real = sys.modules["real_pynvml"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(real)
NVMLError = real.NVMLError


def _fault():
    return cards.machine().get("nvml")


def nvmlInit():
    if _fault() == "mismatch":
        raise NVMLError(real.NVML_ERROR_LIB_RM_VERSION_MISMATCH)


def nvmlSystemGetDriverVersion():
    return cards.machine()["driver"]


def nvmlDeviceGetCount():
    return cards.machine()["cards"]


def nvmlDeviceGetHandleByIndex(index):
    if not 0 <= index < nvmlDeviceGetCount():
        raise NVMLError(real.NVML_ERROR_INVALID_ARGUMENT)
    return SimpleNamespace(card=index)


def nvmlDeviceGetUUID(handle):
    return f"GPU-{cards.uuid(handle.card)}"


def nvmlDeviceGetHandleByUUID(uuid):
    for handle in map(nvmlDeviceGetHandleByIndex, range(nvmlDeviceGetCount())):
        if nvmlDeviceGetUUID(handle) == uuid:
            return handle
    raise NVMLError(real.NVML_ERROR_NOT_FOUND)


def nvmlDeviceGetName(handle):
    return (b"\xf8\x95\xa0\x81" if _fault() == "wsl2" else cards.name(handle.card).encode()).decode()


def nvmlDeviceGetPciInfo(handle):
    return SimpleNamespace(busId=f"00000000:{cards.bus(handle.card):02X}:00.0")


def nvmlDeviceGetUtilizationRates(handle):
    if _fault() == "wsl2":
        raise NVMLError(real.NVML_ERROR_NOT_SUPPORTED)
    return SimpleNamespace(gpu=round(100 * cards.busy_share(handle.card)))


def nvmlDeviceGetMemoryInfo(handle):
    return SimpleNamespace(used=min(cards.used(handle.card), cards.machine()["bytes"]))


def nvmlDeviceGetComputeRunningProcesses(handle):
    if _fault() == "wsl2":
        raise NVMLError(real.NVML_ERROR_NOT_SUPPORTED)
    return [SimpleNamespace(pid=pid) for pid in cards.holders(handle.card)]


def nvmlDeviceGetCurrentClocksThrottleReasons(handle):
    if cards.busy_share(handle.card, window=0.001) < 0.5:
        return real.nvmlClocksThrottleReasonGpuIdle
    is_hot = cards.machine().get("hot")
    return real.nvmlClocksThrottleReasonSwThermalSlowdown if is_hot else real.nvmlClocksThrottleReasonSwPowerCap
