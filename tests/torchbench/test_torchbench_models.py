import ast
import importlib
import subprocess
import sys
import types
from collections import Counter
from pathlib import Path

import pytest
import torch
import torchvision
from torch.optim.optimizer import register_optimizer_step_post_hook

from kit.torchbench import workloads
from kit.torchbench.grid import OPTIMIZERS
from kit.torchbench.workloads.tb_catalog import MODELS

FOLDER = Path(workloads.__file__).parent


@pytest.fixture(scope="module")
def tb():
    """The workload files, imported by bare name as a measured environment does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        names = ("tb_zoo", "optimizer_step", "model_step")
        zoo, optimizers, models = map(importlib.import_module, names)
        yield types.SimpleNamespace(zoo=zoo, optimizer=optimizers.setup, model=models.setup)


@pytest.fixture(autouse=True)
def one_thread():
    # Beside other tests, a thread pool that spins makes these small steps many times slower.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def own(monkeypatch):
    module = types.ModuleType("own_models")
    module.small = lambda: (torch.nn.Linear(5, 3), (torch.ones(2, 5),))
    module.named = lambda: (torch.nn.LSTM(5, 3), {"input": torch.ones(2, 5)})
    module.bare = lambda: torch.nn.Linear(5, 3)
    monkeypatch.setitem(sys.modules, "own_models", module)


@pytest.fixture
def stepped():
    """The optimizers that have stepped, by identity."""
    seen = {}
    hook = register_optimizer_step_post_hook(lambda optimizer, *_: seen.update({id(optimizer): optimizer}))
    yield seen
    hook.remove()


def test_the_catalog_has_every_family():
    families = Counter(model.family for model in MODELS.values())
    expected = {"torchvision": 12, "timm": 7, "transformers": 14, "torch_geometric": 4, "dcgan": 1, "unet": 1}
    assert families == expected


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_workloads_suit_python_39_without_the_kit(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            assert all(alias.name.split(".")[0] != "kit" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            assert node.module.split(".")[0] != "kit"


@pytest.mark.heavy
@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.parameters])
def test_parameter_counts(tb, name):
    model = MODELS[name]
    count = sum(shape.numel() for shape, _ in tb.zoo.parameter_shapes(name))
    assert count == model.parameters
    if model.family == "torchvision":
        assert count == torchvision.models.get_model_weights(name).DEFAULT.meta["num_params"]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_repeated_steps_stay_finite_and_normal(tb, own, stepped, optimizer):
    for flags in OPTIMIZERS[optimizer]:
        if "capturable" in flags:
            continue
        step = tb.optimizer("own_models:small", optimizer, flags)
        assert step() is None
        for _ in range(1000 if "momentum" in flags else 200):
            step()
        instance = stepped.popitem()[1]
        for parameter, state in instance.state.items():
            for tensor in (parameter, parameter.grad, *state.values()):
                if torch.is_tensor(tensor) and tensor.dim():
                    assert tensor.isfinite().all(), flags
                    assert ((tensor == 0) | (tensor.abs() >= torch.finfo().tiny)).all(), flags


def test_flags_become_options(tb, stepped):
    tb.optimizer("squeezenet1_1", "SGD", "no_foreach, momentum=0.9, maximize")()
    (group,) = stepped.popitem()[1].param_groups
    assert (group["foreach"], group["momentum"], group["maximize"], group["lr"]) == (False, 0.9, True, 0.01)
    assert not any(parameter.requires_grad for parameter in group["params"])


def test_pt2_wraps_once_and_runs_nothing_in_set_up(tb, own, stepped, monkeypatch):
    wrapped = []
    monkeypatch.setattr(torch, "compile", lambda function, backend: wrapped.append(backend) or function)
    step = tb.optimizer("own_models:small", "Adam", "(pt2) foreach")
    assert not stepped
    step()
    step()
    assert wrapped == ["inductor"]
    assert stepped


@pytest.mark.parametrize(
    ("optimizer", "flags", "device"),
    [
        ("Adam", "foreach, maximize, capturable", "cpu"),
        ("Rprop", "fused", "cpu"),
        ("SparseAdam", "default", "cpu"),
        ("Adam", "default", "cuda:99"),
    ],
)
def test_unsupported_combinations_give_a_reason(tb, own, optimizer, flags, device):
    with pytest.raises(NotImplementedError, match=r"\w+ \w+"):
        tb.optimizer("own_models:small", optimizer, flags, device)()


def test_mistakes_are_not_called_unsupported(tb, own):
    with pytest.raises(ValueError, match="Did you mean resnet18"):
        tb.optimizer("resnet_18", "Adam")
    with pytest.raises(ValueError, match="learning rate"):
        tb.optimizer("own_models:small", "Adam", "lr=-1")
    with pytest.raises(ValueError, match="must return"):
        tb.model("own_models:bare")
    with pytest.raises(ValueError, match="train or eval"):
        tb.model("resnet18", "infer")


@pytest.mark.heavy
@pytest.mark.parametrize("test", ["train", "eval"])
@pytest.mark.parametrize("name", ["squeezenet1_1", "timm_efficientnet", "basic_gnn_sage", "dcgan"])
def test_a_step_repeats_exactly_from_a_new_set_up(tb, name, test):
    first, second = (tb.model(name, test, batch_size=1)() for _ in range(2))
    assert first.isfinite().all()
    assert not first.requires_grad
    torch.testing.assert_close(first, second)


@pytest.mark.heavy
def test_a_language_model_steps(tb):
    assert tb.model("hf_Reformer")().shape[:2] == (1, 2048)


@pytest.mark.heavy
def test_the_default_batch_is_torchbench_s(tb):
    assert len(tb.model("dcgan")()) == 256
    assert MODELS["dcgan"].batch("eval", "cuda:0") == 1024


def test_a_missing_test_is_unsupported(tb):
    with pytest.raises(NotImplementedError, match="no train test"):
        tb.model("hf_T5_generate", "train")


@pytest.mark.parametrize("name", ["own_models:small", "own_models:named"])
def test_a_model_of_one_s_own(tb, own, name):
    assert tb.model(name)().shape == (2, 3)
    step = tb.model(name, "train")
    assert step() > step()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "test"),
    [(name, test) for name, model in MODELS.items() for test in ("eval", "train") if model.batch(test, "cpu")],
)
def test_every_model_builds_and_steps(name, test):
    # ResNeSt normalises pooled features over the batch, so it cannot train on one image.
    batch = 2 if name == "timm_resnest" else 1
    code = f"import model_step; assert model_step.setup({name!r}, {test!r}, 'cpu', {batch})().isfinite().all()"
    # A process each, since the largest take well over 10 GiB.
    subprocess.run([sys.executable, "-c", code], cwd=FOLDER, check=True, timeout=900)
