"""The weights and the image for the ConvNeXtV2 notebook: the real ones, or stand-ins that it declares."""

import re
from typing import Any

from kit.base.errors import InputError
from kit.notebook import hub

# Depths, and the first stage's width, which doubles at each later stage.
SIZES = {
    "atto": ([2, 2, 6, 2], 40),
    "femto": ([2, 2, 6, 2], 48),
    "pico": ([2, 2, 6, 2], 64),
    "nano": ([2, 2, 8, 2], 80),
    "tiny": ([3, 3, 9, 3], 96),
    "base": ([3, 3, 27, 3], 128),
    "large": ([3, 3, 27, 3], 192),
    "huge": ([3, 3, 27, 3], 352),
}


def inputs(model: str, dataset: str) -> tuple[dict[str, Any], list[str]]:
    """Return the workload's arguments, and the notes that the report must carry about them."""
    weights = hub.first_of(model, ["*.safetensors", "pytorch_model.bin"], beside=["*.json"])
    params: dict[str, Any] = {"weights": weights.path}
    notes = [f"The model is {model}, with its own weights."]
    if not weights.path:
        size = re.search(rf"convnextv2-({'|'.join(SIZES)})\b", model.lower())
        if size is None:
            raise InputError(
                f"{model} could not be loaded ({weights.reason}), and its name gives no size to build instead. "
                "Give a folder, or an id such as facebook/convnextv2-tiny-1k-224."
            )
        params["depths"], params["width"] = SIZES[size[1]]
        notes = [
            f"The weights of {model} could not be downloaded ({weights.reason}), "
            f"so every side ran the same {size[1]} architecture with seeded weights."
        ]
    image = hub.first_image(dataset)
    if not image.path:
        notes[0] += (
            f" {dataset} could not be downloaded ({image.reason}), so the image is matplotlib's sample photograph."
        )
    return params | {"image": image.path}, notes
