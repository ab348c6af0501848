"""Read a TorchBench signal: an issue's text, a regression YAML, or two metrics files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.features.signals.claims import Signal
from kit.features.signals.issue_text import read_issue
from kit.features.signals.metrics import read_metrics
from kit.features.signals.regression_yaml import read_regression

# Room for about 80,000 tests, several times the whole optimizer grid.
SIZE_LIMIT = 8 * 2**20

_REGRESSION = re.compile(r"""(?:^|[{,])[ \t]{0,40}["']?(?:details|control_env)["']? ?:""", re.MULTILINE)
_ISSUE = re.compile(r"affected tests|bisection result|result json|torchbench ci has", re.IGNORECASE)
ISSUES = "https://github.com/pytorch/benchmark/issues/"
# A copied page has the number after the title.
_ISSUE_NUMBER = re.compile(rf"(?:Signal Detected.{{0,200}} #|^{re.escape(ISSUES)})([0-9]{{1,7}})\s*$", re.MULTILINE)


def read_signal(paths: Sequence[Path]) -> Signal:
    """Read one issue or regression file, or two metrics files: the control, then the treatment."""
    files = [(path, read_text(path, SIZE_LIMIT)) for path in paths[:2]]
    if len(paths) not in (1, 2):
        raise InputError(
            f"A signal is one issue or regression file, or two metrics files, and {len(paths)} were given."
        )
    signal = read_metrics(*files) if len(files) == 2 else _read_one(*files[0])
    notes = list(signal.notes)
    if repeated := [test for test, count in Counter(c.test for c in signal.claims).items() if count > 1]:
        notes.append(f"Tests that are listed more than once: {len(repeated)}, starting with {repeated[0]}.")
    if not signal.claims and not signal.unread:
        notes.append("The signal lists no affected tests.")
    named = _ISSUE_NUMBER.search(files[0][1])
    return replace(signal, notes=tuple(notes), issue=f"{ISSUES}{named[1]}" if named else None)


def _read_one(path: Path, text: str) -> Signal:
    if not _ISSUE.search(text):
        if _REGRESSION.search(text):
            return read_regression(path, text)
        if text.lstrip().startswith(("{", "[")) and '"commit1_digest"' in text:
            # A bisection's JSON, copied without the issue around it.
            text = f"Bisection result: {text}"
        elif text.lstrip().startswith("{") and '"metrics"' in text:
            raise InputError(
                f"{path} is one metrics file, which holds values but no changes. "
                "Give two: the control, then the treatment."
            )
    if (signal := read_issue(text)) is None:
        raise InputError(
            f"{path} holds no TorchBench signal. Give the text of an issue, with lines such as "
            "'test_eval[resnet18-cuda-eager]_latency: +12.5%', a regression YAML, or two metrics files."
        )
    return signal
