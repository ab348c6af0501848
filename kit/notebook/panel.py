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
from kit.report.downloads import Download
from kit.report.pages import REPORT, fragment
from kit.report.view import matching
from kit.report.watchers import Lines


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

    def measured(self, key: str, text: str, estimate: Estimate) -> None:
        super().measured(key, text, estimate)
        self.history.setdefault(key, []).append(estimate)
        self.bars.value = live.narrowing(self.history[key])


class Panel:
    # The kernel's newest panel.
    _latest: "Panel | None" = None

    def __init__(
        self,
        values: Mapping[str, Any],
        package: str | None,
        choices: Mapping[str, Sequence[Any]],
        command: Callable[[Mapping[str, Any]], str],
        carry_out: Callable[[Mapping[str, Any]], Result],
    ) -> None:
        self.make_command = command
        self.carry_out = carry_out
        self.result: Result | None = None
        self.watcher: _Watcher | None = None
        self.controls = {name: controls.control(name, value, choices.get(name)) for name, value in values.items()}
        self.run_button = widgets.Button(description="Run", icon="play", button_style="primary")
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

    def _connect(self, package: str | None) -> None:
        for control in self.controls.values():
            control.observe(lambda _: self._show_command(), "value")
        self.filter.observe(lambda _: self._show_cases(), "value")
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        if package:
            boxes = [self.controls[name] for name in controls.VERSIONS if name in self.controls]
            threading.Thread(target=controls.offer_releases, args=(package, boxes), daemon=True).start()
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
        if self.watcher is None:
            self.watcher = _Watcher(self.status, self.bars)
            self._set_running(True)
            self.status.value, self.bars.value, self.save.value = "Starting", "", ""
            self.result = None
            self._show_cases()
            self.thread = threading.Thread(target=self._work, args=(self.watcher,), daemon=True)
            self.thread.start()

    def stop(self) -> None:
        if watcher := self.watcher:
            watcher.stop.set()

    def _set_running(self, running: bool) -> None:
        self.stop_button.disabled = not running
        for widget in (self.run_button, *self.controls.values()):
            widget.disabled = running

    def _work(self, watcher: _Watcher) -> None:
        try:
            with progress.observed_by(watcher):
                result = self.result = self.carry_out(self.values())
            self._offer_report(Path(result.folder or "", REPORT))
            self._show_cases()
            if not result.complete:
                watcher.end(f"Stopped. What was measured is in {result.folder}. Run with the same choices carries on.")
            elif result.exit_status():
                watcher.end("Failed: something could not be run. The cause is shown below.", is_failure=True)
            else:
                watcher.end("Done.")
        except KeyboardInterrupt:
            watcher.end("Stopped before anything was measured.")
        except Exception as error:
            watcher.end(str(error) if isinstance(error, KitError) else f"{type(error).__name__}: {error}", True)
        finally:
            self.watcher = None
            self._set_running(False)

    def _offer_report(self, path: Path) -> None:
        self.save.value = (
            '<a class="jupyter-button widget-button" style="display:inline-block;text-align:center;margin:0" '
            f'download="{REPORT}" href="{Download(REPORT, path.read_bytes()).uri}">Save report</a>'
        )

    def _show_cases(self) -> None:
        is_sweep = self.result is not None and self.result.is_sweep
        self.filter.layout.display = None if is_sweep else "none"
        shown = matching(self.result, self.filter.value) if self.result and is_sweep else None
        self.table.value = fragment(view_of(shown), ["sweep"]) if shown else ""
