import pytest

from kit.engine.workers import failures
from kit.features.tickets.gpus import uses_cuda
from kit.worker.messages import Raised


@pytest.mark.parametrize(
    ("source", "is_needed"),
    [
        ("import torch\nx = torch.ones(1).cuda()", True),
        ("import torch\nx = torch.ones(1, device='cuda:1')", True),
        ("import torch\nmodel = load('x', device_map='auto')", True),
        ("import torch\nmodel = load('x', device_map='cpu')", False),
        ("import torch\ndevice = 'cuda' if torch.cuda.is_available() else 'cpu'", False),
        ("import torch  # on cuda\nprint('cuda is not used')", False),
        ("import xgboost\nxgboost.train({'device': 'cuda'})", False),
    ],
)
def test_which_scripts_need_a_gpu(source, is_needed):
    assert uses_cuda(source) == is_needed


@pytest.mark.parametrize("text", ["Found no NVIDIA driver on your system.", "Torch not compiled with CUDA enabled"])
def test_an_error_for_want_of_a_gpu_is_known(text):
    assert failures.from_error(Raised("RuntimeError", text, [], None, True, ""), "set-up").needs_gpu
