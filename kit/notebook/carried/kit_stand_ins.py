"""Stand-ins for files that the hub does not give. A workload that imports this carries it to each side."""

from __future__ import annotations

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

_FOLDERS: list[Any] = []


def convnext(depths: list[int], width: int) -> Any:
    """Return a ConvNeXtV2 model whose weights are the same on every release."""
    import torch
    from transformers import ConvNextV2Config, ConvNextV2Model

    config = ConvNextV2Config(depths=depths, hidden_sizes=[width << stage for stage in range(4)])
    # Releases initialise differently, and the zeros that some layers start with would hide a change in them.
    ConvNextV2Model._init_weights = lambda *_: None
    net = ConvNextV2Model(config)
    for name, value in net.named_parameters():
        seeded = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        spread = value[0].numel() ** -0.5 if value.dim() > 1 and len(value) > 1 else 0.2
        centre = float(value.dim() == 1 and name.endswith("weight"))
        value.data.uniform_(centre - spread, centre + spread, generator=seeded)
    return net


def photograph() -> Any:
    from matplotlib.cbook import get_sample_data

    return get_sample_data("grace_hopper.jpg")


def qwen_processor_files() -> str:
    """Return a folder with the real image settings of Qwen2.5-VL, and a tokenizer that has one token for each byte."""
    from tokenizers import pre_tokenizers

    _FOLDERS.append(tempfile.TemporaryDirectory())
    folder = Path(_FOLDERS[-1].name)
    special = ["<|endoftext|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    contents = {
        "vocab.json": {token: n for n, token in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()) + special)},
        "config.json": {"model_type": "qwen2_5_vl"},
        "tokenizer_config.json": {"tokenizer_class": "Qwen2Tokenizer", "additional_special_tokens": special},
        "preprocessor_config.json": {"image_processor_type": "Qwen2VLImageProcessor", "merge_size": 2},
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    return str(folder)
