"""The files that a report carries inside itself.

A very large result loses its raw timings here, to keep the report under GitHub's 25 MB for an attachment.
"""

import base64
import contextlib
import gzip
import html
import json
import re
import zlib
from dataclasses import dataclass
from typing import Any

from kit.base.files import encoded
from kit.model.comparison import SIDES
from kit.model.result import Result
from kit.report import exports, standalone
from kit.report.comment import COMMENT_FILE
from kit.report.view import View

TABLE = "results.csv"
# Above this the result is compressed, and above the second its raw samples are left to `result.json`.
PLAIN_BYTES = 400 << 10
MAX_BYTES = 9 << 20
MAX_FILE_BYTES = 1 << 20
MAX_PINS = 24
_EMBEDDED = re.compile(r'<a id="result-data" download="[^"]*" href="data:[\w/-]+;base64,([\w+/=]+)"')
_DOWNLOAD = re.compile(r'download="([^"]+)" href="data:[\w/-]+;base64,([\w+/=]*)"')
_COMMENT = re.compile(r'<pre id="comment">([^<]*)</pre>')


@dataclass(frozen=True)
class Download:
    name: str
    data: bytes
    note: str = ""

    @property
    def uri(self) -> str:
        return "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()


def result_file(result: Result) -> Download | None:
    data = result.model_dump_json().encode()
    if len(data) <= PLAIN_BYTES:
        return Download("result.json", data)
    if len(packed := gzip.compress(data, 6, mtime=0)) <= MAX_BYTES:
        return Download("result.json.gz", packed)
    lean = result.model_dump_json(exclude={"comparisons": {"__all__": {"pairs": {"__all__": _NO_TURNS}}}})
    packed = gzip.compress(lean.encode(), 6, mtime=0)
    return Download("result.json.gz", packed, "without raw timings, for size") if len(packed) <= MAX_BYTES else None


_NO_TURNS: Any = {which: {"turns"} for which in SIDES}


def embedded_result(html: str) -> Any:
    """Return the data that `result_file` put in a page, or None."""
    match = _EMBEDDED.search(html)
    if match is None:
        return None
    data = base64.b64decode(match[1])
    return json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)


def derived_files(view: View) -> dict[str, str]:
    """Return the files that `kit report` can make again from the result: a sweep's table, and those of features."""
    table = {TABLE: exports.as_csv(exports.rows(view.result))} if view.is_sweep else {}
    return table | {name: text for writer in view.writers for name, text in writer.files(view.answers).items()}


def other_files(view: View) -> tuple[list[Download], list[str]]:
    """Return what the page carries, and the names of what is too large for it."""
    result, comparison = view.result, view.focus
    files: dict[str, str] = {}
    if comparison and (step := result.step_of(comparison)):
        if script := view.script():
            files["repro.py"] = script
        files |= {step.workload.name: step.workload.source, **step.workload.public().neighbours}
    for other in result.plan.steps:
        files.setdefault(other.workload.name, other.workload.source)
    named: set[str] = set()
    for row in result.main:
        for which, key in row.environments.items():
            if key not in named and len(named) < MAX_PINS:
                stem = "pins-" + re.sub(r"[^\w.]+", "-", row.label(which)).strip("-.")[-60:]
                files[f"{stem}-{key[:4]}.txt" if f"{stem}.txt" in files else f"{stem}.txt"] = standalone.pins(
                    result.environments[key]
                )
                named.add(key)
    exported = derived_files(view)
    for name, text in sorted(
        {(attachment.name, attachment.text) for step in result.plan.steps for attachment in step.workload.attached}
    ):
        while name in exported or name.startswith("result.json") or files.get(name, text) != text:
            name = f"attached-{name}"
        files[name] = text
    downloads = [Download(name, text.encode(errors="replace")) for name, text in (exported | files).items()]
    # `kit report` makes a derived file again, so a large one need not be carried.
    room, kept = MAX_FILE_BYTES * 4, []
    for file in downloads:
        if len(file.data) < min(room, MAX_FILE_BYTES if file.name in files else PLAIN_BYTES / 2):
            kept.append(file)
            room -= len(file.data)
    return kept, [file.name for file in downloads if file not in kept]


def files_in(report: bytes, result: Result) -> dict[str, bytes] | None:
    """Return the files inside a report, or None if it is not a report of this result."""
    page = report.decode(errors="replace")
    with contextlib.suppress(ValueError, KeyError, TypeError, OSError, EOFError, zlib.error):
        if embedded_result(page)["digest"] == result.digest:
            files = {name: base64.b64decode(data) for name, data in _DOWNLOAD.findall(page)}
            if comment := _COMMENT.search(page):
                files[COMMENT_FILE] = encoded(html.unescape(comment[1]))
            return files
    return None
