"""Read a stored result from a run's folder, a report, or an executed notebook."""

import json
import os
import zlib
from pathlib import Path

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.model.result import MIME_TYPE, Result
from kit.pipeline import store
from kit.pipeline.merging import merge
from kit.report.downloads import embedded_result


def load(source: str | os.PathLike[str]) -> Result:
    """Open a run's folder, its `result.json` or `report.html`, or a notebook that showed a result."""
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if path.is_dir() and not (path / store.RESULT).exists():
        raise InputError(f"{path} has no {store.RESULT}. Give the folder of a run, a report, or an executed notebook.")
    if path.is_dir() or suffix == ".json":
        return store.read(path / store.RESULT if path.is_dir() else path)
    text = read_text(path, store.MAX_RESULT_BYTES)
    try:
        stored = _in_notebook(text) if suffix == ".ipynb" else [embedded_result(text)]
    except (ValueError, KeyError, TypeError, AttributeError, OSError, EOFError, RecursionError, zlib.error):
        raise InputError(f"{path} is damaged: its result cannot be read.") from None
    if not any(stored):
        advice = "Run it first, and save it." if suffix == ".ipynb" else "Give a report.html that the kit wrote."
        is_cut = '<main class="kit">' in text and "</html>" not in text
        raise InputError(f"{path} is damaged: it is cut short." if is_cut else f"{path} holds no result. {advice}")
    # A result that was shown twice is still one result.
    results = list({(r.digest, r.started): r for r in (store.parse(data, path) for data in stored)}.values())
    for other in results[1:]:
        merge(results[0], other, cell=None)
        results[0].complete &= other.complete
    return results[0]


def _in_notebook(text: str) -> list[object]:
    outputs = [output for cell in json.loads(text)["cells"] for output in cell.get("outputs", [])]
    return [output["data"][MIME_TYPE] for output in outputs if MIME_TYPE in output.get("data", {})]
