"""The GPU path, against a torch and an NVML that only pretend. Queued work takes time only when waited for."""

import sys
from types import SimpleNamespace

import pytest
from helpers import write

import kit
from kit.bench import gpu, machine, recorder, watching

FAKE_TORCH = """
import time, types

queue, held = [0.0], [0]

def launch(seconds, size):
    queue[0] += seconds
    held[0] = size

def synchronize(index=0):
    time.sleep(queue[0])
    queue[0] = 0.0

class Event:
    def __init__(self, enable_timing): pass
    def record(self): self.at = queue[0]
    def elapsed_time(self, later): return 1000 * (later.at - self.at)

cuda = types.SimpleNamespace(
    is_initialized=lambda: True, synchronize=synchronize, Event=Event, device_count=lambda: 1,
    current_device=lambda: 0, get_device_properties=lambda index: types.SimpleNamespace(uuid="abc"),
    max_memory_allocated=lambda index: held[0], memory_allocated=lambda index: held[0],
)
"""


@pytest.fixture
def nvml(monkeypatch):
    class NVMLError(Exception):
        pass

    def by_uuid(uuid):
        if uuid != "GPU-abc":
            raise NVMLError
        return 0

    fake = SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "1.2",
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetHandleByUUID=by_uuid,
        nvmlDeviceGetName=lambda handle: "Pretend GPU",
        nvmlDeviceGetUtilizationRates=lambda handle: SimpleNamespace(gpu=75),
        nvmlDeviceGetMemoryInfo=lambda handle: SimpleNamespace(used=3 << 30),
        nvmlDeviceGetComputeRunningProcesses=lambda handle: [],
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda handle: 0x1,
    )
    monkeypatch.setitem(sys.modules, "pynvml", fake)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(machine, "_host_torch_is_cpu_only", lambda: False)
    monkeypatch.setattr(watching, "UTILIZATION_LAG", 0.0)
    monkeypatch.setattr(recorder, "UTILIZATION_LAG", 0.05)
    write("torch.py", FAKE_TORCH)
    return fake


def compare(**options):
    source = """
        import torch

        def setup(device, n=1):
            assert device == "cuda"
            return lambda: torch.launch(0.004 * n, n << 30)
    """
    return kit.compare(
        write("w.py", source), "host", kit.Side("host", "more", {"n": 3}), explain=False, **options
    ).main[0]


def test_a_workload_that_never_synchronises_is_timed_right(nvml):
    found = compare()
    assert (found.device, found.verdict) == ("cuda", "regressed")
    assert found.deciding.candidate >= 0.012
    assert found.metrics["event_time"].ratio == pytest.approx(3)
    assert (found.metrics["gpu_memory"].candidate, found.metrics["gpu_utilization"].candidate) == (3072, 75)
    assert not any("GPU" in warning for warning in found.warnings)


def test_whole_device_memory_comes_from_a_side_that_is_alone(nvml):
    found = compare(metric="gmem", budget=0.1)
    assert (found.method, found.metrics["gmem"].baseline) == ("solo", 3072)
    assert found.metrics["cmem"].baseline > 1


def test_a_hidden_gpu_is_absent(nvml, monkeypatch):
    assert gpu.find("0").name() == "Pretend GPU"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert machine.choose_device("auto") == "cpu"
    with pytest.raises(kit.InputError, match="has none"):
        machine.choose_device("cuda")


def test_kernels_are_totalled_from_raw_events():
    from kit.worker.operators import Recording

    def event(name, device, start):
        figures = {"name": name, "device_type": device, "start_ns": start, "duration_ns": 1000}
        figures |= {"start_thread_id": 1, "sequence_nr": -1}
        return SimpleNamespace(**{key: (lambda value=value: value) for key, value in figures.items()})

    events = [
        event("gemm", "DeviceType.CUDA", 0),
        event("gemm", "DeviceType.CUDA", 500),
        event("launch", "DeviceType.CPU", 0),
    ]
    recording = Recording(None, kernels=True)
    recording.profiler = SimpleNamespace(kineto_results=SimpleNamespace(events=lambda: events))
    assert recording.summarize([], limit=9).operators == [("gemm", [2, 2e-6])]
    assert recording.summarize([], limit=-1).operators_cut_short
