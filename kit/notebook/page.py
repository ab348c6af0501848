"""The notebook as it is open in the browser: what its cells say, and the outputs that will be saved with it.

A kernel knows only the cells that it ran, and cannot update an output once the page has been reloaded.
"""

import itertools
import uuid
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import traitlets
from IPython.display import display

NO_KERNEL = "To use the panel, run all cells (Run → Run All Cells). Any result below is from an earlier session."
# JupyterLab puts a bare line of error text in place of a widget whose kernel has gone.
_HIDE_ERROR = (
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .kit-hint) .jp-OutputArea-output:not(:has(*)){display:none}"
)


class Page(anywidget.AnyWidget):
    """It is never displayed. `page.js` runs in every tab that has the notebook open."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    # The latest contents of each place.
    outputs = traitlets.Dict().tag(sync=True)
    # A click on a button of this class first sends the cells.
    button_class = traitlets.Unicode().tag(sync=True)

    def __init__(self) -> None:
        super().__init__(button_class=_unique_name())
        self._cells: dict[str, str] | None = None
        self.on_msg(self._receive)

    def _receive(self, _page: object, cells: list[tuple[str, str]], _buffers: object) -> None:
        self._cells = dict(cells)

    def take_cells(self) -> dict[str, str] | None:
        """Return the text of each code cell at the latest click, by id and in order, if the browser has sent it."""
        cells, self._cells = self._cells, None
        return cells


class Place:
    """An ordinary output that shows part of the latest result."""

    def __init__(self, page: Page | None, bundle: dict[str, Any]) -> None:
        self.page, self.name, self.revisions = page, _unique_name(), itertools.count()
        self.handle = display(bundle, raw=True, metadata=self._metadata(), display_id=True)

    def _metadata(self) -> dict[str, Any]:
        return {"kit": {"place": self.name, "revision": next(self.revisions)}}

    def update(self, bundle: dict[str, Any]) -> None:
        metadata = self._metadata()
        self.handle.update(bundle, raw=True, metadata=metadata)
        if self.page is not None:
            self.page.outputs = self.page.outputs | {self.name: {"data": bundle, "metadata": metadata}}


def show_with_hint(box: widgets.Box) -> None:
    """Display a widget, and under it a hint that the widget hides for as long as its kernel lives."""
    name = _unique_name()
    box.add_class(name)
    hiding = f"body:has(.{name}:not(.jupyter-widgets-disconnected)) .{name}-hint{{display:none}}"
    box.children += (widgets.HTML(f"<style>{hiding}</style>", layout={"display": "none"}),)
    # A notebook that is not trusted shows a widget's plain text, which would be its repr.
    display(box._repr_mimebundle_() | {"text/plain": ""}, raw=True)
    hint = f'<style>{_HIDE_ERROR}</style><p class="kit-hint {name}-hint"><b>{NO_KERNEL}</b></p>'
    display({"text/html": hint, "text/plain": NO_KERNEL}, raw=True)


def _unique_name() -> str:
    return f"kit-{uuid.uuid4().hex}"
