"""The panel that explores a notebook's parameters in JupyterLab."""

import html
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython import get_ipython

from kit.api import Result, view_of
from kit.base import progress
from kit.base.errors import KitError
from kit.base.figures import Estimate
from kit.base.privacy import Scrubber
from kit.notebook import controls, live
from kit.notebook.page import Page
from kit.report.downloads import Download
from kit.report.pages import REPORT, fragment
from kit.report.view import matching
from kit.report.watchers import Lines

_NOT_LINKED = (
    "The panel cannot read this page, so it measured the cells as they last ran, and after a reload it cannot update "
    "the outputs below. Both need JupyterLab, with anywidget installed beside it."
)


class _Watcher(Lines):
    """A step can take minutes, so its clock goes on by itself."""

    def __init__(self, status: widgets.HTML, bars: widgets.HTML) -> None:
        super().__init__(self._say)
        self.line, self.bars, self.text = status, bars, "Starting"
        self.history: dict[str, list[Estimate]] = {}
        self.began, self.ended = time.monotonic(), threading.Event()
        self.clock = threading.Thread(target=self._tick, daemon=True)
        self.clock.start()

    def _say(self, text: str) -> None:
        self.text = text
        minutes, seconds = divmod(int(time.monotonic() - self.began), 60)
        self.line.value = f"{minutes}:{seconds:02} {html.escape(text)}"

    def _tick(self) -> None:
        while not self.ended.wait(1):
            self._say(self.text)

    def end(self, text: str, is_failure: bool = False) -> None:
        self.ended.set()
        self.clock.join()
        self.bars.value, text = "", html.escape(self.scrubber.text(text))
        self.line.value = f"<b>✕ {text}</b>" if is_failure else text

    def status(self, text: str) -> None:
        super().status(text)
        self.bars.value = ""

    def measured(self, key: str, text: str, estimate: Estimate) -> None:
        super().status(text)
        # Experiments may share a key, and each counts its pairs from the start.
        self.history[key] = [*(old for old in self.history.get(key, []) if old.pairs < estimate.pairs), estimate]
        self.bars.value = live.narrowing(self.history[key])


class Panel:
    # The kernel's newest panel.
    _latest: "Panel | None" = None

    def __init__(
        self,
        values: Mapping[str, Any],
        package: str | None,
        choices: Mapping[str, Sequence[Any]],
        page: Page,
        check_cells: Callable[[Mapping[str, str]], None],
        command: Callable[[Mapping[str, Any]], str],
        carry_out: Callable[[Mapping[str, Any]], Result],
    ) -> None:
        self.page, self.check_cells = page, check_cells
        self.make_command = command
        self.carry_out = carry_out
        self.result: Result | None = None
        self.watcher: _Watcher | None = None
        self.controls = {name: controls.control(name, value, choices.get(name)) for name, value in values.items()}
        self.run_button = widgets.Button(description="Run", icon="play", button_style="primary")
        self.run_button.add_class(page.button_class)
        self.stop_button = widgets.Button(description="Stop", icon="stop", disabled=True)
        self.save, self.command, self.status, self.bars, self.table = (widgets.HTML() for _ in range(5))
        self.filter = widgets.Text(placeholder="Filter cases, as in: adam regressed", layout={"display": "none"})
        wrapping = {"flex_flow": "row wrap"}
        self.widget = widgets.VBox(
            [
                widgets.HBox(list(self.controls.values()), layout=wrapping),
                self.command,
                widgets.HBox([self.run_button, self.stop_button, self.save], layout=wrapping),
                *(self.status, self.bars, self.filter, self.table),
            ],
            layout={"border": "1px solid var(--jp-border-color2)", "padding": "10px", "max_width": "920px"},
        )
        self.thread: threading.Thread | None = None
        self._connect(package)
        self._show_command()
        self._take_over()

    def _take_over(self) -> None:
        """Running the cell again has removed the earlier panel, and with it the only way to stop its run."""
        earlier, Panel._latest = Panel._latest, self
        if earlier and earlier.watcher and earlier.thread:
            earlier.stop()
            earlier.thread.join()
            self.status.value = f"Running this cell again stopped the run that was going. {earlier.status.value}"
        if earlier and earlier.page is not self.page:
            earlier.page.close()

    def _connect(self, package: str | None) -> None:
        for control in self.controls.values():
            control.observe(lambda _: self._show_command(), "value")
        self.filter.observe(lambda _: self._show_cases(), "value")
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        if package:
            boxes = [self.controls[name] for name in controls.VERSIONS if name in self.controls]
            controls.offer_releases(package, self.controls.get("package"), boxes)
        # The run is in a thread while the kernel is idle, and an idle kernel ignores an interrupt.
        kernel = get_ipython().kernel
        idle = getattr(kernel, "saved_sigint_handler", None)

        def on_interrupt(number: int, frame: Any) -> None:
            self.stop()
            if callable(idle) and idle is not signal.default_int_handler:
                idle(number, frame)

        kernel.saved_sigint_handler = on_interrupt

    def values(self) -> dict[str, Any]:
        return {name: controls.value_of(control) for name, control in self.controls.items()}

    def _show_command(self) -> None:
        try:
            text = html.escape(Scrubber().text(self.make_command(self.values())))
        except KitError as error:
            text = html.escape(str(error))
        self.command.value = f'<code style="user-select:all;line-height:1.6;overflow-wrap:anywhere">{text}</code>'

    def start(self) -> None:
        cells = self.page.take_cells()
        if self.watcher is not None:
            return
        try:
            if cells is not None:
                self.check_cells(cells)
        except KitError as error:
            self.status.value = f"<b>✕ Nothing was measured. {html.escape(str(error))}</b>"
            return
        self.watcher = _Watcher(self.status, self.bars)
        self._set_running(True)
        self.status.value = "Starting"
        self.thread = threading.Thread(target=self._work, args=(self.watcher, cells is not None), daemon=True)
        self.thread.start()

    def stop(self) -> None:
        if watcher := self.watcher:
            watcher.stop.set()

    def _set_running(self, running: bool) -> None:
        self.stop_button.disabled = not running
        for widget in (self.run_button, *self.controls.values()):
            widget.disabled = running

    def _work(self, watcher: _Watcher, is_linked: bool) -> None:
        earlier, result = self.result, None
        try:
            self._show_result(None)
            with progress.observed_by(watcher):
                result = self.carry_out(self.values())
            self._show_result(result)
            if not result.complete:
                watcher.end(f"Stopped. What was measured is in {result.folder}. Run with the same choices carries on.")
            elif result.exit_status():
                watcher.end("Failed: something could not be run. The cause is shown below.", is_failure=True)
            else:
                watcher.end("Done." if is_linked else f"Done. {view_of(result).headline} {_NOT_LINKED}")
        except KeyboardInterrupt:
            watcher.end("Stopped before anything was measured.")
        except Exception as error:
            watcher.end(str(error) if isinstance(error, KitError) else f"{type(error).__name__}: {error}", True)
        finally:
            if result is None:
                self._show_result(earlier)
            self.watcher = None
            self._set_running(False)

    def _show_result(self, result: Result | None) -> None:
        self.result, self.save.value = result, ""
        self._show_cases()
        if result and (path := Path(result.folder or "", REPORT)).exists():
            self.save.value = (
                '<a class="jupyter-button widget-button" style="display:inline-block;text-align:center;margin:0" '
                f'download="{REPORT}" href="{Download(REPORT, path.read_bytes()).uri}">Save report</a>'
            )

    def _show_cases(self) -> None:
        is_sweep = self.result is not None and self.result.is_sweep
        self.filter.layout.display = None if is_sweep else "none"
        shown = matching(self.result, self.filter.value) if self.result and is_sweep else None
        self.table.value = fragment(view_of(shown), ["sweep"]) if shown else ""
