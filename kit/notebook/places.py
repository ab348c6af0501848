"""A place in a notebook that shows part of the latest result."""

import uuid
from typing import Any

import ipywidgets as widgets
from IPython.display import display


class LivePlace:
    """An output is saved with the notebook, but cannot be updated once the page is reloaded. A widget is the reverse.

    So there is one of each, and the widget hides the output for as long as its kernel lives.
    """

    def __init__(self, bundle: dict[str, Any]) -> None:
        self.name = f"kit-saved-{uuid.uuid4().hex}"
        self.widget = widgets.HTML()
        display(self.widget)
        self.handle = display({"text/plain": ""}, raw=True, display_id=True)
        self.update(bundle)

    def update(self, bundle: dict[str, Any], raw: bool = True) -> None:
        """This takes the arguments of a display handle's `update`."""
        shown = bundle["text/html"]
        self.widget.value = f'<style>.{self.name}{{display:none}}</style><div style="line-height:1.5">{shown}</div>'
        self.handle.update(bundle | {"text/html": f'<div class="{self.name}">{shown}</div>'}, raw=True)
