"""A widget for each kind of parameter."""

import contextlib
import shlex
import threading
from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets

from kit.base.errors import InputError, KitError
from kit.engine import device_selection
from kit.envs.indexes import Indexes
from kit.envs.releases import ordinary, releases
from kit.inputs import sides
from kit.model.settings import Settings

VERSIONS = ("version", "baseline")
# The index is asked about a package once its name has stood for this long.
TYPING_SECONDS = 1.0


class _Typed(widgets.Text):
    """A box whose text stands for a value of another type."""

    def __init__(self, text: str, read: Callable[[str], Any], **looks: Any) -> None:
        super().__init__(text, **looks)
        self.read = read


class _Choice(widgets.Combobox):
    """A browser offers only the choices that match a box's text, so this starts empty, and empty is its default."""

    def __init__(self, default: str, **looks: Any) -> None:
        super().__init__(placeholder=default or "type or pick", **looks)
        self.read = lambda text: text or default


def _seconds(text: str) -> float:
    try:
        return float(text or 0)
    except ValueError:
        raise InputError(f"budget must be a number of seconds, not {text!r}.") from None


def value_of(control: widgets.Widget) -> Any:
    if isinstance(control, _Typed | _Choice):
        return control.read(control.value.strip())
    return list(control.value) if isinstance(control.value, tuple) else control.value


def control(name: str, value: Any, choices: Sequence[Any] | None) -> widgets.Widget:
    looks = {"description": name, "style": {"description_width": "124px"}, "layout": {"width": "372px"}}
    if name == "device" and choices is None:
        choices = list(dict.fromkeys(["auto", "cpu", device_selection.offered("auto"), "simulated"]))
    if name == "budget":
        return _Typed(
            f"{value:g}" if value else "", _seconds, placeholder="seconds; empty lets the kit choose", **looks
        )
    if isinstance(value, list) and not choices:
        return _Typed(shlex.join(map(str, value)), sides.split, placeholder="none; put spaces between several", **looks)
    if isinstance(value, list):
        options = list(dict.fromkeys([*value, *(choices or ())]))
        return widgets.SelectMultiple(options=options, value=value, rows=min(6, len(options)), **looks)
    if isinstance(value, bool):
        return widgets.Checkbox(value, **looks)
    if name in VERSIONS or (name == "model" and choices):
        return _Choice(str(value), options=list(choices or ()), **looks)
    if choices:
        return widgets.Dropdown(options=list(dict.fromkeys([*choices, value])), value=value, **looks)
    if isinstance(value, int | float):
        return (widgets.IntText if isinstance(value, int) else widgets.FloatText)(value, **looks)
    hint = {"out": "a new folder in outputs/", "lines": "for a flat script: 12-18, or all"}.get(name, "")
    return widgets.Text("" if value is None else str(value), placeholder=hint, **looks)


def offer_releases(package: str, chooser: widgets.Widget | None, boxes: Sequence[widgets.Combobox]) -> None:
    """Offer the package's releases, and then those of whichever package `chooser` is changed to."""
    wanted = package

    def look_up(name: str) -> None:
        # With no index at hand, a version can still be typed.
        with contextlib.suppress(KitError):
            found = ordinary(releases(name, Indexes.of(Settings()))) if name and name == wanted else []
            for box in boxes if name == wanted else ():
                box.options = [str(version) for version in reversed(found)]

    def start(name: str, delay: float) -> None:
        timer = threading.Timer(delay, look_up, [name])
        timer.daemon = True
        timer.start()

    def follow(change: Any) -> None:
        nonlocal wanted
        wanted = str(change.new).strip()
        for box in boxes:
            box.options = []
        start(wanted, TYPING_SECONDS)

    start(package, 0)
    if chooser is not None and chooser.value == package:
        chooser.observe(follow, "value")
