"""Time one train or eval step of a model, as TorchBench's nightly runs do."""

import torch
import torchvision  # noqa: F401  (imported once here rather than in every sample)

# isort: split
from typing import Callable

import tb_checkout
import tb_found
import tb_own
import tb_recipes
import tb_zoo


def setup(model: str, test: str = "eval", device: str = "cpu", batch_size: int = 0) -> Callable[[], torch.Tensor]:
    """Return the step, which gives its loss or output. A `batch_size` of 0 is TorchBench's."""
    if test not in ("train", "eval"):
        raise ValueError(f"test is {test!r}, and must be train or eval.")
    if batch_size < 0:
        raise ValueError(f"batch_size is {batch_size}. Give a positive size, or 0 for TorchBench's.")
    step: Callable[[], torch.Tensor]
    if model in tb_found.SHAPES:
        step = tb_checkout.make_step(tb_found.FOLDER, model, test, str(tb_zoo.require_device(device)), batch_size)
    elif tb_zoo.is_own(model):
        if batch_size:
            raise ValueError(f"The example inputs of {model} set its batch. Leave batch_size at 0.")
        step = tb_own.make_step(model, test == "train", tb_zoo.require_device(device))
    else:
        row = tb_zoo.look_up(model)
        usual = row.batch(test, device)
        if usual is None:
            raise NotImplementedError(f"{model} has no {test} test.")
        case = tb_recipes.Case(model, test == "train", tb_zoo.require_device(device), batch_size or usual)
        step = tb_recipes.RECIPES[row.family](case)
    # Dropout must not depend on how many numbers a release drew while building.
    torch.manual_seed(tb_zoo.SEED)
    return step
