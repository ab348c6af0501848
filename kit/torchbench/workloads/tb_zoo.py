"""Build a catalogued model, or a user's own, with no downloads."""

from __future__ import annotations

import difflib
import importlib
from typing import Any

import torch
import torchvision

# isort: split
import tb_catalog
import tb_found
import tb_nets

SEED = 1337


def is_own(name: str) -> bool:
    """Say whether `name` is a user's `module:function`."""
    return ":" in name


def look_up(name: str) -> tb_catalog.Model:
    """Return a model's row of the catalog."""
    if name in tb_catalog.MODELS:
        return tb_catalog.MODELS[name]
    if name in tb_found.REASONS:
        raise NotImplementedError(tb_found.REASONS[name])
    nearest = difflib.get_close_matches(name, tb_catalog.MODELS, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise ValueError(f"There is no model {name!r}.{hint} Give a model of your own as module:function.")


def require_device(name: str) -> torch.device:
    """Return the device if a tensor can be made on it."""
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f"torch knows no device {name!r}. Use cpu, cuda or cuda:N.") from None
    try:
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        if "out of memory" in reason:
            raise
        raise NotImplementedError(f"torch {torch.__version__} cannot use {name} here: {reason}") from error
    return device


def build(name: str) -> torch.nn.Module:
    """Return a catalogued model, its weights not yet set. For dcgan this is the discriminator."""
    with _NoRandomFills():
        return _construct(look_up(name))


def _construct(model: tb_catalog.Model) -> torch.nn.Module:
    if model.family == "torchvision":
        return getattr(torchvision.models, model.architecture)(weights=None)
    if model.family == "timm":
        import timm

        return timm.create_model(model.architecture, pretrained=False, scriptable=True)
    if model.family == "transformers":
        import transformers

        architecture = getattr(transformers, model.architecture)
        return architecture(architecture.config_class(**model.config))
    if model.family == "torch_geometric":
        from torch_geometric.nn import models

        return getattr(models, model.architecture)(64, 64, num_layers=3)
    return tb_nets.discriminator() if model.family == "dcgan" else tb_nets.UNet()


def build_own(name: str) -> tuple[torch.nn.Module, Any]:
    """Call a user's `module:function`, and return its module and example inputs."""
    module_name, _, function_name = name.partition(":")
    if not module_name or not function_name:
        raise ValueError(f"{name!r} is not module:function, such as my_models:build.")
    function = getattr(importlib.import_module(module_name), function_name, None)
    if not callable(function):
        raise ValueError(f"{module_name} has no function {function_name!r}.")
    torch.manual_seed(SEED)
    made = function()
    if not (isinstance(made, (tuple, list)) and len(made) == 2 and isinstance(made[0], torch.nn.Module)):
        raise ValueError(f"{name} must return (module, example_inputs), and returned a {type(made).__name__}.")
    return made[0], made[1]


class _NoRandomFills(torch.overrides.TorchFunctionMode):
    """Skips the initialisers of parameters, which take most of a build's time."""

    _SKIPPED = frozenset({"normal_", "uniform_", "kaiming_uniform_"})

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(function, "__name__", "") in self._SKIPPED:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta or isinstance(tensor, torch.nn.Parameter):
                return tensor
        return function(*args, **kwargs)


def parameter_shapes(name: str) -> list[tuple[torch.Size, torch.dtype]]:
    """Return the shape and type of each parameter, without making its values where that is possible."""
    if name in tb_found.SHAPES:
        return [(torch.Size(shape), getattr(torch, dtype)) for shape, dtype in tb_found.SHAPES[name]]
    if is_own(name):
        module = build_own(name)[0]
    else:
        # A library that is first imported under the meta device would make its constants there.
        for requirement in look_up(name).requirements:
            importlib.import_module(requirement)
        try:
            with torch.device("meta"):
                module = build(name)
        except RuntimeError:
            # Some constructors read a tensor's value, which a meta tensor lacks.
            module = build(name)
    return [(parameter.shape, parameter.dtype) for parameter in module.parameters()]
