"""The train and eval steps of a user's own model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map

# isort: split
import tb_recipes
import tb_zoo


def make_step(name: str, train: bool, device: torch.device) -> Callable[[], torch.Tensor]:
    """Return the step. Train is Adam on the output's `loss`, or on the mean square of its first tensor."""
    module, inputs = tb_zoo.build_own(name)
    module.to(device).train(train)
    if isinstance(inputs, Mapping):
        given: Any = ((), dict(inputs))
    else:
        given = (tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,), {})
    args, kwargs = tree_map(lambda value: value.to(device) if torch.is_tensor(value) else value, given)

    def forward() -> torch.Tensor:
        output = _first_tensor(module(*args, **kwargs))
        if output is None:
            raise ValueError(f"The module from {name} must return a tensor, or a tuple or dict that holds one.")
        return output

    def loss() -> torch.Tensor:
        output = forward()
        return output.float().square().mean() if output.dim() else output

    if train and not any(parameter.requires_grad for parameter in module.parameters()):
        raise NotImplementedError(f"{name} has no parameters to train.")
    step: Callable[[], torch.Tensor] = (
        tb_recipes.Training(loss, torch.optim.Adam(module.parameters())) if train else tb_recipes.Inference(forward)
    )
    return step


def _first_tensor(output: Any) -> torch.Tensor | None:
    if isinstance(output, Mapping):
        output = [output.get("loss"), *output.values()]
    if isinstance(output, (tuple, list)):
        return next((tensor for tensor in map(_first_tensor, output) if tensor is not None), None)
    return output if torch.is_tensor(output) else None
