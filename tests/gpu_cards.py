"""The simulated cards of `simulated_gpu/`, for the tests of the GPU path."""

import json
import runpy
import sys
from types import SimpleNamespace

import pytest
from helpers import ROOT

from kit.engine import device_selection

SIMULATED = ROOT / "tests/simulated_gpu"
GIB = 1 << 30
HEALTHY = {"cards": 1, "bytes": 8 * GIB, "driver": "580.1", "build": "13.0", "capability": [9, 0]}


@pytest.fixture
def cards(tmp_path_factory, monkeypatch):
    """Return a function that changes the machine from one healthy card."""
    folder = tmp_path_factory.mktemp("cards")
    monkeypatch.setenv("SIMULATED_GPU", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(SIMULATED))
    monkeypatch.setenv("KIT_CACHE", str(folder / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(device_selection, "DRIVER_FILES", [folder / "machine.json"])
    # Only NVML is replaced in this process, where other tests import the real torch.
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(SIMULATED), *sys.path])
        nvml = runpy.run_path(str(SIMULATED / "pynvml.py"))
    monkeypatch.setitem(sys.modules, "pynvml", SimpleNamespace(**nvml))

    def change(**changes):
        (folder / "machine.json").write_text(json.dumps(HEALTHY | changes))

    change()
    return change
