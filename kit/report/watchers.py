"""Progress displays: a terminal, a log, a notebook cell, or the file that `kit run` follows."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from kit.base import progress
from kit.base.figures import Estimate
from kit.base.privacy import Scrubber

PROGRESS_VARIABLE = "KIT_PROGRESS"
LOG_EVERY = 10.0
# In the file that `kit run` follows, this begins a line that is an answer.
ANSWER = "\t"

Show = Callable[[str], None]


class Lines(progress.Observer):
    """Passes each activity to `show`, and a pair when `every` seconds have gone by. Answers go to `keep`."""

    def __init__(self, show: Show, every: float = 0, keep: Show | None = None) -> None:
        super().__init__()
        self.show = show
        self.keep = keep or show
        self.every = every
        self.shown = 0.0
        self.scrubber = Scrubber()

    def status(self, text: str) -> None:
        self.shown = time.monotonic()
        self.show(self._clean(text))

    def answered(self, text: str) -> None:
        self.keep(self._clean(text))

    def _clean(self, text: str) -> str:
        return "".join(filter(str.isprintable, self.scrubber.text(text)))

    def measured(self, key: str, text: str, estimate: Estimate) -> None:
        if time.monotonic() - self.shown >= self.every:
            self.status(text)


def in_kernel() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Show progress, unless a frontend has already arranged to."""
    if progress.is_observed():
        yield
        return
    with contextlib.ExitStack() as stack:
        if path := os.environ.get(PROGRESS_VARIABLE):
            file = stack.enter_context(open(path, "a", buffering=1, encoding="utf-8"))
            observer = Lines(lambda text: print(text, file=file), keep=lambda text: print(ANSWER + text, file=file))
        elif in_kernel():
            observer = stack.enter_context(_cell_line())
        elif sys.stderr.isatty():
            observer = stack.enter_context(_terminal_line())
        else:
            observer = Lines(lambda text: print(text, file=sys.stderr, flush=True), LOG_EVERY)
        stack.enter_context(progress.observed_by(observer))
        yield


@contextlib.contextmanager
def _terminal_line() -> Iterator[Lines]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    began = time.monotonic()
    # Redrawn only when something happens: an animation would take CPU from what is being timed.
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as live:

        def timed(text: str) -> Text:
            return Text(f"[{time.monotonic() - began:4.0f} s] {text}")

        yield Lines(
            lambda text: live.update(timed(text), refresh=True), keep=lambda text: live.console.print(timed(text))
        )


@contextlib.contextmanager
def _cell_line() -> Iterator[Lines]:
    from IPython.display import display

    handle = display({"text/plain": "Starting"}, raw=True, display_id=True)
    # papermill's bar counts cells, so a long one looks hung unless its terminal hears from us.
    terminal = getattr(sys.stderr, "_original_stdstream_copy", None) if is_unattended() else None
    logged, answers = 0.0, list[str]()

    def keep(text: str) -> None:
        nonlocal logged
        logged = 0
        show(text)
        answers.append(text)

    def show(text: str) -> None:
        nonlocal logged
        handle.update({"text/plain": "\n".join([*answers, text])}, raw=True)
        if terminal is not None and time.monotonic() - logged > 2:
            logged = time.monotonic()
            with contextlib.suppress(OSError):
                os.write(terminal, f"\r{text:<100}\n".encode())

    try:
        yield Lines(show, keep=keep)
    finally:
        handle.update({"text/plain": ""}, raw=True)


def is_unattended() -> bool:
    """papermill and nbconvert say that nobody is there to type. JupyterLab says that somebody is."""
    if not in_kernel():
        return True
    request = sys.modules["IPython"].get_ipython().kernel.get_parent()
    return not request.get("content", {}).get("allow_stdin", False)
