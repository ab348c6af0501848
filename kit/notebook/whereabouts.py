"""Which file this notebook is, and where its server shows a report. A kernel is told neither."""

import contextlib
import html
import os
import urllib.parse
from pathlib import Path
from typing import Any

import psutil

from kit.api import Result, view_of
from kit.base.privacy import Scrubber
from kit.pipeline.store import NOTEBOOK_VARIABLE
from kit.report.pages import REPORT


def own_path(claimed: str) -> str:
    """A copy of a notebook still claims to be the original, so its real name counts where it can be found."""
    actual = os.environ.get(NOTEBOOK_VARIABLE) or _given_to_papermill() or os.environ.get("JPY_SESSION_NAME", "")
    if not actual.endswith(".ipynb") or Path(actual).name == Path(claimed).name:
        return claimed
    server = _server()
    root = Path(server["root_dir"] if server else ".").resolve()
    path = Path(actual) if Path(actual).is_absolute() else root / actual
    return str(path.relative_to(root)) if path.is_relative_to(root) else path.name


def _given_to_papermill() -> str:
    with contextlib.suppress(psutil.Error):
        words = psutil.Process(os.getppid()).cmdline()
        if any(Path(word).name == "papermill" for word in words[:3]):
            return next((word for word in words if word.endswith(".ipynb")), "")
    return ""


def _server() -> dict[str, Any] | None:
    with contextlib.suppress(ImportError, OSError, ValueError):
        from jupyter_server.serverapp import list_running_servers

        return next((server for server in list_running_servers() if server["pid"] == os.getppid()), None)
    return None


def address_of(file: Path) -> str | None:
    """Return a link that works after the kernel has gone, if the server has the file among its own."""
    server, file = _server(), file.resolve()
    if server is None or not file.is_relative_to(root := Path(server["root_dir"]).resolve()):
        return None
    return f"{server['base_url']}files/{urllib.parse.quote(file.relative_to(root).as_posix())}"


def report_path(result: Result) -> str:
    return Scrubber().text(str(Path(result.folder or "", REPORT)))


def link_to(result: Result) -> str:
    """Return a paragraph that links the result's report, and says what that publishes."""
    text = html.escape(f"{report_path(result)}. {Scrubber().text(view_of(result).privacy())}")
    if (address := address_of(Path(result.folder or "", REPORT))) is None:
        return f"<p>The report is {text}</p>"
    style = "color:var(--jp-content-link-color);font-weight:650"
    return f'<p><a href="{html.escape(address)}" target="_blank" style="{style}">Open the report</a>: {text}</p>'
