"""A widget for each kind of parameter."""

import contextlib
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from kit.base.errors import KitError
from kit.bench import placement
from kit.envs.releases import ordinary, releases
from kit.envs.uv import Indexes
from kit.model.settings import Settings

VERSIONS = ("version", "baseline")


def control(name: str, value: Any, choices: Sequence[Any] | None) -> widgets.Widget:
    looks = {"description": name, "style": {"description_width": "124px"}, "layout": {"width": "372px"}}
    if name == "device" and choices is None:
        choices = list(dict.fromkeys(["auto", "cpu", placement.offered("auto")]))
    if isinstance(value, list):
        options = list(dict.fromkeys([*value, *(choices or ())]))
        return widgets.SelectMultiple(options=options, value=value, rows=min(6, len(options)), **looks)
    if isinstance(value, bool):
        return widgets.Checkbox(value, **looks)
    if name in VERSIONS or (name == "model" and choices):
        return widgets.Combobox(value=str(value), options=list(choices or ()), placeholder="type or pick", **looks)
    if choices:
        return widgets.Dropdown(options=list(dict.fromkeys([*choices, value])), value=value, **looks)
    if isinstance(value, int | float):
        return (widgets.IntText if isinstance(value, int) else widgets.FloatText)(value, **looks)
    return widgets.Text("" if value is None else str(value), **looks)


def offer_releases(package: str, boxes: Sequence[widgets.Combobox]) -> None:
    """With no index at hand, a version can still be typed."""
    with contextlib.suppress(KitError):
        versions = [str(version) for version in reversed(ordinary(releases(package, Indexes.of(Settings()))))]
        for box in boxes:
            box.options = versions
