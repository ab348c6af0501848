"""The files that a report carries inside itself."""

import base64
import gzip
import json
import re
from dataclasses import dataclass
from typing import Any

from kit.model.comparison import SIDES
from kit.model.result import Result
from kit.report import answers, exports, repro, studies

# Above this the result is compressed, and above the second its raw samples are left to `result.json`.
PLAIN_BYTES = 400 << 10
MAX_BYTES = 9 << 20
MAX_FILE_BYTES = 1 << 20
MAX_PINS = 24
_EMBEDDED = re.compile(r'<a id="result-data" download="[^"]*" href="data:[\w/-]+;base64,([\w+/=]+)"')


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


def tables(result: Result) -> dict[str, str]:
    """Return a sweep's exports by file name."""
    return {"results.csv": exports.as_csv(exports.rows(result)), **studies.files(result)} if result.is_sweep else {}


def remedies(result: Result) -> dict[str, str]:
    found = answers.focus(result)
    patch = {"fix.patch": found.proof.patch} if found and found.proof and found.proof.patch else {}
    return patch | ({"operator_alone.py": found.operator.source} if found and found.operator else {})


def other_files(result: Result) -> tuple[list[Download], list[str]]:
    """Return what the page carries, and the names of what is too large for it."""
    files = remedies(result)
    comparison = answers.focus(result)
    if comparison and (step := result.step_of(comparison)):
        if comparison.environments:
            files["repro.py"] = repro.script(result, comparison, step)
        files |= {step.workload.name: step.workload.source, **step.workload.public().neighbours}
    for other in result.plan.steps:
        files.setdefault(other.workload.name, other.workload.source)
    named: set[str] = set()
    for each in result.main:
        for which, key in each.environments.items():
            if key not in named and len(named) < MAX_PINS:
                stem = "pins-" + re.sub(r"[^\w.]+", "-", each.label(which)).strip("-.")[-60:]
                files[f"{stem}-{key[:4]}.txt" if f"{stem}.txt" in files else f"{stem}.txt"] = repro.pins(
                    result.environments[key]
                )
                named.add(key)
    exported = tables(result)
    for name, text in sorted({(each.name, each.text) for step in result.plan.steps for each in step.workload.attached}):
        while name in exported or name.startswith("result.json") or files.get(name, text) != text:
            name = f"attached-{name}"
        files[name] = text
    found = [Download(name, text.encode(errors="replace")) for name, text in (files | exported).items()]
    # `kit report` makes the tables again from the result, so a large one need not be carried.
    room, kept = MAX_FILE_BYTES * 4, []
    for file in found:
        if len(file.data) < min(room, MAX_FILE_BYTES if file.name in files else PLAIN_BYTES / 2):
            kept.append(file)
            room -= len(file.data)
    return kept, [file.name for file in found if file not in kept]
