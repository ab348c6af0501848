"""The GPU path, on the simulated cards of `simulated_gpu/`. They run in real time, so a plain loop is the truth."""

import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy
import planted
import pytest
from gpu_cards import GIB
from helpers import leftovers, wait_for, write

import kit
from kit.cli.doctor.harness import Harness
from kit.engine import device_selection, machine
from kit.engine.pairs import tf32
from kit.timing import clock, devices, gpu_peaks, jax_queues, nvml
from kit.worker import outputs
from kit.worker.operators import Recording

SPINNING = """
    import torch

    def setup(device, card=0, milliseconds=5, gibibytes=0.0):
        if device == "cpu":
            return list
        held = torch.empty(int(gibibytes * 2**30) + 1, dtype=torch.uint8, device=f"cuda:{card}")
        return lambda: torch.cuda.current_stream(held.index).launch(milliseconds / 1000)
"""


def spinning(candidate=None, **options):
    sides = "host", kit.Side("host", "other", candidate)
    return kit.compare(write("w.py", SPINNING), *sides, **{"explain": False, "budget": 0.01} | options)


def in_python(source):
    script = write("script.py", planted.SLEEPLESS + textwrap.dedent(source))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.heavy
def test_tf32_is_forgiven_only_where_it_is_in_use(cards, tmp_path):
    lab = Harness(tmp_path, "cuda")
    cards(capability=[7, 5])
    assert lab.compare("convolving", {"SCALE": 1.002}, budget=0.01).outputs == "different"


@pytest.mark.heavy
def test_tf32_is_not_forgiven_where_no_convolution_ran(cards):
    source = """
        import torch

        def setup(scale=1.0):
            held = torch.randn(100).to("cuda")
            return lambda: held * scale
    """
    sides = "host", kit.Side("host", "scaled", {"scale": 1.002})
    assert kit.compare(write("w.py", source), *sides, once=True, budget=0.01).main[0].outputs == "different"


def test_a_sweep_does_not_take_tf32_on_trust(tmp_path):
    for name, value in {"old": 1, "new": 1.002}.items():
        outputs.save(numpy.full(9, value, "float32"), str(tmp_path / name))
    matched = [(tmp_path / "old", tmp_path / "new")]
    assert tf32.earns_tolerance(SimpleNamespace(outputs=SimpleNamespace(tf32=True)), matched, may_restart=False) is None


def test_tf32_is_read_from_torchs_own_settings(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    ampere = devices.Devices("cuda", SimpleNamespace(get_device_capability=lambda _: (8, 0)), (0,))
    assert ampere.rounds_to_tf32()
    with torch.backends.flags(fp32_precision="ieee"):
        assert not ampere.rounds_to_tf32()
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        for_products_alone = ampere.rounds_to_tf32()
        torch.backends.cuda.matmul.fp32_precision = "none"
    assert for_products_alone


def test_torch_has_the_functions_that_peaks_are_followed_through():
    torch = pytest.importorskip("torch")
    source = "".join(inspect.getsource(each.memory) for each in (torch.cuda, torch.xpu, torch.accelerator))
    called = set(re.findall(r"torch\._C\.(_\w+_(?:resetPeak(?:Memory)?|memory|getDevice)Stats)\(", source))
    assert called == {*gpu_peaks._READERS, *gpu_peaks._RESETTERS}


@pytest.mark.heavy
def test_a_peak_outlives_the_workloads_own_reset(cards):
    source = """
        import torch

        def setup(reset="cuda"):
            def step():
                torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
                getattr(torch, reset).reset_peak_memory_stats()
                assert torch.cuda.max_memory_allocated() == 0

            return step
    """
    sides = "host", kit.Side("host", "other", {"reset": "accelerator"})
    found = kit.compare(write("w.py", source), *sides, once=True, explain=False, budget=0.01).main[0]
    assert (found.metrics["gpu_memory"].baseline, found.metrics["gpu_memory"].candidate) == (64, 64)


def test_measure_and_its_caller_each_keep_their_gpu_peak(cards):
    found = in_python("""
        import json, kit, torch

        def spike(mebibytes):
            torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")

        spike(300)
        with kit.measure() as small:
            spike(10)
        kept = torch.cuda.max_memory_allocated() >> 20
        with kit.measure() as resetting:
            spike(50)
            torch.cuda.reset_max_memory_allocated()
            spike(20)
        print(json.dumps([small.gpu_memory, kept, resetting.gpu_memory, torch.cuda.max_memory_allocated() >> 20]))
    """)
    assert found == [10, 300, 50, 20]


def test_work_on_the_second_card_is_read_from_it(cards, page):
    cards(cards=3)
    # Another program is on the first.
    Path(os.environ["SIMULATED_GPU"], "held-0-1").write_text(str(GIB))
    result = spinning({"milliseconds": 15, "gibibytes": 1}, params={"card": 1}, out="out")
    [found] = result.main
    assert found.metrics["event_time"].candidate == pytest.approx(0.015, rel=0.1)
    assert found.metrics["gpu_memory"].candidate == pytest.approx(1024, abs=1)
    assert found.metrics["gpu_utilization"].candidate > 80
    assert not [warning for warning in found.warnings if "GPU" in warning]
    assert not list(Path(os.environ["SIMULATED_GPU"]).glob("held-2-*"))
    ends = {which: [moment for moment in line if moment.gpu_memory][-1] for which, line in found.timelines.items()}
    assert (ends["baseline"].gpu_memory, ends["candidate"].gpu_memory) == pytest.approx((302, 1324), abs=1)
    assert max(moment.gpu_utilization or 0 for moment in found.timelines["candidate"]) > 80
    page.goto(Path("out/report.html").absolute().as_uri())
    assert page.get_by_alt_text("Memory and GPU utilization over time").evaluate("image => image.naturalWidth") > 0


@pytest.mark.heavy
def test_a_busy_hot_card_is_warned_of(cards):
    cards(cards=2, hot=True)
    Path(os.environ["SIMULATED_GPU"], "held-0-1").write_text(str(GIB))
    text = " ".join(spinning().main[0].warnings)
    assert "Another process" in text
    assert "GPU was throttled" in text


@pytest.mark.heavy
@pytest.mark.parametrize(("nvml", "baseline"), [(None, 5), ("wsl2", 5), ("wsl2", 2)])
def test_sides_that_do_not_both_fit_run_one_after_the_other(cards, nvml, baseline):
    cards(nvml=nvml)
    [found] = spinning(
        {"gibibytes": 6}, params={"gibibytes": baseline}, cases=[{}, {"milliseconds": 6}], budget=0.5
    ).main[:1]
    assert found.method == "apart"
    assert "do not fit on the GPU" in found.why_apart
    assert found.metrics["event_time"].ratio == pytest.approx(1, rel=0.25)


@pytest.mark.heavy
def test_a_candidate_that_alone_runs_out_of_gpu_memory_has_regressed(cards):
    [found] = spinning({"gibibytes": 9}).main
    assert (found.verdict, found.failure.kind) == ("regressed", "memory")


@pytest.mark.heavy
def test_a_driver_that_says_little_is_still_measured_on(cards):
    cards(nvml="wsl2")
    result = spinning()
    assert (result.main[0].device, result.machine.gpus) == ("cuda", ["NVIDIA GPU"])
    assert any("would go unnoticed" in warning for warning in result.main[0].warnings)
    cards(nvml="mismatch")
    assert spinning().main[0].device == "cuda"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"driver": "550.54"}, r"built for CUDA 13.0.* driver on your system is too old.* The driver is 550.54"),
        ({"capability": [7, 0]}, "no kernel image"),
        ({"build": None}, "a build for the CPU alone"),
    ],
)
def test_a_gpu_that_torch_cannot_use(cards, machine, cause):
    cards(**machine)
    result = spinning()
    assert result.main[0].device == "cpu"
    assert result.main[0].pairs
    assert re.search(f"This ran on the CPU, because .*{cause}", str(result))
    with pytest.raises(kit.InputError, match=cause):
        spinning(device="cuda")


@pytest.mark.heavy
def test_saving_an_output_takes_none_of_the_gpus_memory(cards):
    source = """
        import torch

        def setup(layout=torch.contiguous_format):
            held = torch.Tensor(torch.ones(1 << 22).values, "cuda", layout)
            return lambda: held
    """
    sides = "host", kit.Side("host", "last", {"layout": "channels_last"})
    [found] = kit.compare(write("w.py", source), *sides, once=True, budget=0.01).main
    assert (found.metrics["gpu_memory"].candidate, found.outputs) == (16, "same")


def test_which_cards_are_visible(cards, monkeypatch):
    cards(cards=3)
    for words, found in {"GPU-2222": "2", "2,0": "31", "1,7,0": "2", "GPU-": "", "": ""}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", words)
        assert "".join(each.uuid[4] for each in nvml.visible()) == found
    assert device_selection.offered("auto") == "cpu"
    with pytest.raises(kit.InputError, match="has none: CUDA_VISIBLE_DEVICES hides it"):
        device_selection.offered("cuda")


@pytest.mark.parametrize(
    ("names", "order", "named", "cards_meant"),
    [("AB", "", "A or B", "12"), ("AB", "PCI_BUS_ID", "A", "1"), ("AA", "", "A", "1")],
)
def test_a_cuda_index_names_a_card_only_where_that_is_certain(cards, monkeypatch, names, order, named, cards_meant):
    cards(cards=2, names=list(names), buses=[7, 3])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    assert machine.describe().gpus == [named]
    assert "".join(each.uuid[4] for each in nvml.visible()) == cards_meant


def test_old_torch_finds_its_card_by_its_own_variables_and_only_among_equals(cards, monkeypatch):
    backend = SimpleNamespace(get_device_properties=lambda _: object())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    identity = devices.Devices("cuda", backend, (0,)).identity()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    cards(cards=3)
    assert nvml.find(identity).uuid.startswith("GPU-3")
    cards(cards=3, names=["A", "A", "B"])
    assert nvml.find(identity) is None
    cards(cards=3, nvml="wsl2")
    assert nvml.find(identity) is None


@pytest.mark.heavy
def test_ranks_that_stay_on_the_cpu_are_not_called_cuda(cards):
    [found] = kit.compare(write("w.py", "import torch\nwork = list"), "host", "host", ranks=2, budget=0.01).main
    assert (found.failure, found.device) == (None, "cpu")


@pytest.mark.heavy
def test_an_import_that_starts_the_driver_gets_fresh_processes(cards, tmp_path):
    found = Harness(tmp_path, "cuda").compare("streaming", {}, {"ASKS_ON_IMPORT": True}, budget=0.01)
    assert found.method == "fresh"
    assert found.metrics["event_time"].baseline == pytest.approx(0.015, rel=0.1)
    # A host that waits for a core ends the call late, but never early.
    assert found.deciding.baseline > 0.0135


@pytest.mark.heavy
def test_measure_on_one_of_eight_cards(cards):
    cards(cards=8)
    found = in_python("""
        import dataclasses, json, time
        import kit, torch

        with kit.measure() as starting:
            held = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
            torch.cuda._sleep(200_000_000)
        with kit.measure() as outer:
            torch.empty(300 << 20, dtype=torch.uint8, device="cuda")
            with kit.measure() as inner:
                torch.empty(10 << 20, dtype=torch.uint8, device="cuda")
        with kit.measure() as long:
            torch.cuda._sleep(3_000_000_000)
        stop_sleeping()
        kernel = kit.measure(lambda: torch.cuda._sleep(2_000_000), 0.1)
        assert "<img" in long._repr_html_()
        print(json.dumps([vars(each) for each in (starting, outer, inner, long, kernel)]))
    """)
    starting, outer, inner, long, kernel = (SimpleNamespace(**each) for each in found)
    assert starting.time >= 0.1
    assert starting.gpu_memory_added == 100
    assert (outer.gpu_memory_added, inner.gpu_memory_added) == (300, 10)
    assert (inner.gpu_memory, inner.gpu_memory_reserved) == (110, 400)
    assert (long.event_time, long.gpu_utilization) == pytest.approx((1.5, 100), rel=0.05)
    assert long.timeline[0][3] < 50
    assert max(point[3] for point in long.timeline) > 90
    assert (kernel.time, kernel.event_time) == pytest.approx((0.001, 0.001), rel=0.1)


def test_the_other_queueing_libraries_overlap_with_the_host_and_are_waited_for():
    queue = """
        import time, types
        done = [0.0]

        def launch(seconds):
            done[0] = max(done[0], time.monotonic()) + seconds
            return types.SimpleNamespace(block_until_ready=lambda end=done[0]: block_until_ready(end))

        def block_until_ready(end):
            time.sleep(max(0, end - time.monotonic()))

        tree_util = types.SimpleNamespace(tree_leaves=lambda output: [output])
        get_default_memory_pool = lambda: types.SimpleNamespace(total_bytes=lambda: int(done[0]))
        cuda = types.SimpleNamespace(Device=lambda: types.SimpleNamespace(synchronize=lambda: block_until_ready(*done)))
    """
    for name in ("jax", "cupy"):
        write(f"{name}.py", queue)
        seconds, first, device = in_python(f"""
            import json, time
            import kit, {name}
            from kit.timing import devices

            stop_sleeping()
            found = kit.measure(lambda: time.sleep(0.004) or {name}.launch(0.01), 0.1)
            print(json.dumps([found.time, found.first_call, devices.in_use().name]))
        """)
        assert seconds == pytest.approx(0.01, rel=0.15)
        assert first >= 0.014
        assert device == ("cuda" if name == "cupy" else "cpu")


class JaxArray:
    """The result of a step that takes 10 ms. As in JAX, an array that was donated cannot be waited for."""

    def __init__(self, donated=None):
        self.end, self.is_gone = max(time.monotonic(), donated.end if donated else 0) + 0.01, False
        if donated:
            donated.is_gone = True

    def is_deleted(self):
        return self.is_gone

    def block_until_ready(self):
        if self.is_gone:
            raise RuntimeError("Array has been deleted.")
        time.sleep(max(0, self.end - time.monotonic()))


@pytest.mark.parametrize("is_returned", [True, False])
def test_a_jax_step_that_donates_its_state_is_waited_for(monkeypatch, is_returned):
    state = [JaxArray()]
    jax = SimpleNamespace(block_until_ready=None, tree_util=SimpleNamespace(tree_leaves=lambda output: [output]))
    bridge = SimpleNamespace(_backends={"cpu": SimpleNamespace(live_arrays=state.copy)})
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", bridge)

    def step():
        state[0] = JaxArray(state[0])
        return state[0] if is_returned else None

    assert clock.time_block(step, 4).seconds >= 0.01
    with kit.measure() as block:
        step()
    assert block.time >= 0.01


def test_jax_work_whose_array_is_dropped_is_waited_for(monkeypatch):
    queue = [JaxArray()]

    def launch():
        queue.append(JaxArray(queue[-1]))

    jax = Mock(**{"tree_util.tree_leaves": lambda _: []})
    jax.jit().lower().compile.return_value = lambda _: queue[-1]
    held = Mock(**{"sharding.addressable_devices": {"cpu:0"}})
    bridge = SimpleNamespace(_backends={"cpu": SimpleNamespace(live_arrays=lambda: [held])})
    monkeypatch.setattr(jax_queues, "_fences", {})
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", bridge)
    assert clock.time_block(launch, 4).seconds >= 0.01


def test_cupy_with_no_gpu_is_left_alone(monkeypatch):
    def no_device():
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    pool = SimpleNamespace(total_bytes=no_device)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(get_default_memory_pool=lambda: pool))
    assert kit.measure(list, 0.01).calls


def test_apple_silicon_counts_as_mps_only_once_it_is_used(monkeypatch):
    held = [0]
    mps = SimpleNamespace(current_allocated_memory=lambda: held[0])
    torch = SimpleNamespace(mps=mps, backends=SimpleNamespace(mps=SimpleNamespace(is_available=lambda: True)))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", torch)
        patch.setattr(sys, "platform", "darwin")
        patch.setattr("platform.machine", lambda: "arm64")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        idle, held[0] = devices.in_use(), 4096
        found = idle.name, devices.in_use().name, devices.in_use().memory(), device_selection.offered("auto")
    assert found == ("cpu", "mps", 4096, "mps")


def test_a_profile_leaves_out_the_kits_own_timer(cards):
    called = in_python("""
        import json, torch
        from kit.worker import messages, profiling

        held = torch.ones(1, device="cuda")
        costs = profiling.profile(lambda: torch.cuda._sleep(2_000_000), messages.Profile("tracer", 1, 5, None))
        print(json.dumps([name for _, name, _, _ in costs.calls]))
    """)
    assert {"_sleep", "record", "elapsed_time", "memory_stats_as_nested_dict"} & set(called) == {"_sleep"}


def event(name, device, start, duration=1000):
    figures = {"name": name, "device_type": device, "start_ns": start, "duration_ns": duration}
    figures |= {"start_thread_id": 1, "sequence_nr": -1}
    return SimpleNamespace(**{key: (lambda value=value: value) for key, value in figures.items()})


def test_an_operator_keeps_the_time_of_its_launches_and_waits():
    inside = ["cudaLaunchKernel", "cuLaunchKernelEx", "cudaStreamSynchronize", "hipMemcpyAsync"]
    events = [event(name, "DeviceType.CPU", 1000 * place) for place, name in enumerate(inside, 1)]
    events += [event("aten::cumsum", "DeviceType.CPU", 0, 6000), event("CudnnRnnBackward0", "DeviceType.CPU", 7000)]
    recording = Recording(None, kernels=False)
    recording.profiler = SimpleNamespace(kineto_results=SimpleNamespace(events=lambda: events))
    assert dict(recording.summarize([], limit=9).operators) == {
        "aten::cumsum": [1, 6e-6],
        "CudnnRnnBackward0": [1, 1e-6],
    }


def test_kernels_are_totalled_from_raw_events():
    events = [
        event("gemm", "DeviceType.CUDA", 0),
        event("gemm", "DeviceType.CUDA", 500),
        event("launch", "DeviceType.CPU", 0),
    ]
    recording = Recording(None, kernels=True)
    recording.profiler = SimpleNamespace(kineto_results=SimpleNamespace(events=lambda: events))
    assert recording.summarize([], limit=9).operators == [("gemm", [2, 2e-6])]
    assert recording.summarize([], limit=-1).operators_cut_short


@pytest.mark.heavy
def test_pairs_from_two_devices_are_never_judged_together(cards, tmp_path_factory):
    source = f"""
        import os, torch

        def setup(device):
            # The third worker finds no room on the card, as it might beside another program.
            folder = {str(tmp_path_factory.mktemp("workers"))!r}
            if os.environ["SIDE"] == "new":
                open(os.path.join(folder, str(os.getpid())), "w").close()
            if len(os.listdir(folder)) >= 3:
                return list
            return lambda: torch.cuda.current_stream(0).launch(0.005)
    """
    with pytest.raises(kit.InputError, match="ran on cuda and this one on cpu"):
        kit.compare(write("w.py", source), "SIDE=old", "SIDE=new", explain=False)
    assert wait_for(lambda: not leftovers())
