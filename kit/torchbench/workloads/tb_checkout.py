"""Build and step a model with a TorchBench checkout's own class."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any, Callable

# Its models report missing data in many ways, from an assertion to a failed download.
_LACKS_DATA = re.compile(
    r"install\.py|download|does(n't| not) exist|no such file|valid directory|(not|n't) (be )?f[io]u?nd|connect",
    re.IGNORECASE,
)


def model_class(folder: str, name: str) -> Any:
    if folder not in sys.path:
        sys.path.insert(0, folder)
    import torchbenchmark

    is_canary = not os.path.isdir(os.path.join(folder, "torchbenchmark", "models", name))
    return (torchbenchmark.load_canary_model_by_name if is_canary else torchbenchmark.load_model_by_name)(name)


def build(folder: str, name: str, test: str, device: str, batch_size: int) -> Any:
    """A `batch_size` of 0 is the model's own. So is any, for a model that allows no other."""
    with _naming_missing_data(name):
        model = model_class(folder, name)
        size = batch_size if batch_size and getattr(model, "ALLOW_CUSTOMIZE_BSIZE", True) else None
        # Until July 2023 a model was also told whether to use TorchScript.
        eager = {"jit": False} if "jit" in inspect.signature(model.__init__).parameters else {}
        return model(test=test, device=device, batch_size=size, extra_args=[], **eager)


def make_step(folder: str, name: str, test: str, device: str, batch_size: int) -> Callable[[], Any]:
    instance = build(folder, name, test, device, batch_size)

    def step() -> Any:
        with _naming_missing_data(name):
            return instance.invoke()

    return step


def parameter_shapes(folder: str, name: str, device: str) -> list[tuple[list[int], str]]:
    """Build the model in the first way that it allows, in the order of TorchBench's optimizer sweep."""
    *others, last = (("train", 1), ("eval", 1), ("train", 0), ("eval", 0))
    for test, batch_size in others:
        with contextlib.suppress(NotImplementedError):
            return _shapes(build(folder, name, test, device, batch_size), name)
    return _shapes(build(folder, name, last[0], device, last[1]), name)


def _shapes(instance: Any, name: str) -> list[tuple[list[int], str]]:
    with _naming_missing_data(name):
        parameters: Any = getattr(instance.get_module()[0], "parameters", list)()
    return [(list(parameter.shape), str(parameter.dtype).removeprefix("torch.")) for parameter in parameters]


@contextlib.contextmanager
def _naming_missing_data(name: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, OSError, RuntimeError, ValueError) as error:
        is_about_data = isinstance(error, OSError) or _LACKS_DATA.search(str(error))
        if not is_about_data or "shared object" in str(error):
            raise
        # Its installers patch the packages around them, and a side's files are links that others share.
        raise NotImplementedError(
            f"Its data or weights are missing. They come from `python install.py {name}`, which patches the "
            f"environment that runs it. {textwrap.shorten(str(error), 160, placeholder='…')}"
        ) from error
