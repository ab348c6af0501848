"""Have `from_pretrained` build a model from its config alone, so that no weights are downloaded or read."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import torch

from ....worker.after_import import after_import
from .simulator import Simulator, uniform_values

_FINDS_CONFIG = ("cache_dir", "revision", "subfolder", "token", "local_files_only", "trust_remote_code")
_QUANTIZES = ("quantization_config", "load_in_4bit", "load_in_8bit")


def install(simulator: Simulator) -> None:
    def replace(model_class: Any, build: Any) -> None:
        def from_pretrained(cls: Any, *arguments: Any, **keywords: Any) -> Any:
            name, *arguments = arguments or [keywords.pop("pretrained_model_name_or_path")]  # type: ignore[assignment]
            device_map = keywords.pop("device_map", None)
            if any([keywords.pop(option, None) for option in _QUANTIZES]):
                simulator.stand_ins["The model was built without its quantization."] = None
            if str(keywords.get("attn_implementation")).startswith("flash") or keywords.pop(_OLD_FLASH, None):
                keywords["attn_implementation"] = "sdpa"
                simulator.stand_ins["torch's own attention stood in for FlashAttention."] = None
            model = build(cls, name, arguments, keywords)
            shown = os.path.basename(os.path.normpath(name)) if os.path.isdir(name) else name
            simulator.stand_ins[f"{shown} was built from its config alone, with no weights."] = None
            _fill_weights(model, simulator)
            is_on_host = device_map is None or device_map in ("cpu", {"": "cpu"})
            return (model if is_on_host else model.to("cuda")).eval()

        model_class.from_pretrained = classmethod(from_pretrained)

    after_import("transformers.modeling_utils", lambda module: replace(module.PreTrainedModel, _of_transformers))
    after_import("diffusers.models.modeling_utils", lambda module: replace(module.ModelMixin, _of_diffusers))


_OLD_FLASH = "use_flash_attention_2"


def _of_transformers(cls: Any, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    import transformers

    where = {option: keywords[option] for option in _FINDS_CONFIG if option in keywords}
    asked = keywords.pop("dtype", None) or keywords.pop("torch_dtype", None)
    attention = keywords.pop("attn_implementation", None)
    config = keywords.pop("config", None)
    if not isinstance(config, transformers.PretrainedConfig):
        config = cls.config_class.from_pretrained(config or name, **keywords)
    config.name_or_path = name
    # From release 5 on, a model has its checkpoint's dtype unless another is asked for.
    if asked == "auto" or (asked is None and int(transformers.__version__.partition(".")[0]) >= 5):
        asked = vars(config).get("dtype") or vars(config).get("torch_dtype")
    options = {"torch_dtype": getattr(torch, asked) if isinstance(asked, str) else asked}
    options |= {"attn_implementation": attention} if attention else {}
    model = cls._from_config(config, **options)
    if getattr(model, "generation_config", None) is not None:
        where.pop("trust_remote_code", None)
        with contextlib.suppress(OSError):
            model.generation_config = transformers.GenerationConfig.from_pretrained(name, **where)
    return model


def _of_diffusers(cls: Any, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    where = {option: keywords[option] for option in _FINDS_CONFIG if option in keywords}
    model = cls.from_config(cls.load_config(name, **where))
    return torch.nn.Module.to(model, keywords.get("torch_dtype") or torch.float32)


def _fill_weights(model: Any, simulator: Simulator) -> None:
    """Releases initialise weights differently, and the code that reads values would then take different ways."""
    with torch.no_grad():
        for weight in model.parameters():
            storage = simulator.storages.of(weight)
            if storage and storage.has_values and weight.dim() > 1 and weight.is_floating_point():
                weight.copy_((uniform_values(weight.numel()).view(weight.shape) - 0.5) / 16)
