"""Claims from the JSON of a bisected signal, which is often cut short when it is pasted."""

import ast
import json
import re
import warnings
from typing import Any

from kit.features.signals.claims import Claim, Signal, unread_line
from kit.features.signals.keys import noted, read_claim
from kit.features.signals.metrics import compare

_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.){0,2000}+"|'(?:[^'\\\n]|\\.){0,2000}+'|[][{},]""")
_MAX_DEPTH = 20


def read_bisection(line: int, block: str) -> Signal:
    """Return what the JSON says in a block of an issue, which starts on `line`."""
    start = re.search(r"[\[{]", block)
    source, whole = _closed(block[start.start() :] if start else "")
    document = _load(source)
    pairs = document.get("result") if isinstance(document, dict) else document
    if whole and pairs == []:
        return Signal(notes=("The bisection found no pair of commits.",))
    claims: list[Claim] = []
    notes = [] if whole else ["The bisection result is cut short, so tests may be missing."]
    pairs = [pair for pair in pairs if isinstance(pair, dict)] if isinstance(pairs, list) else []
    for pair in pairs:
        before, after = _values(pair.get("commit1_digest")), _values(pair.get("commit2_digest"))
        lost = [test for test in before if test not in after] if not whole and pair is pairs[-1] else []
        for test in lost:
            del before[test]
        span = f"Between commits {pair.get('commit1', '?')} and {pair.get('commit2', '?')}."
        claims += [noted(claim, span) for claim in compare(before, after)]
        claims += [read_claim(test, note="The text ends before its second value.") for test in lost]
    if any(claim.delta is not None for claim in claims):
        notes.append("The changes are computed between the bisected commits, not the two builds at the top.")
    unread = [] if claims else [unread_line(line, " ".join(block.split()), "cannot read the bisection result")]
    return Signal(tuple(claims), tuple(unread), tuple(notes))


def _values(digest: object) -> dict[str, object]:
    if not isinstance(digest, dict):
        return {}
    # V3 stores a whole metrics document, and V1 and V2 the bare values.
    values = digest.get("metrics") if digest.keys() & {"name", "environ", "metrics"} else digest
    return {str(key): value for key, value in values.items()} if isinstance(values, dict) else {}


def _closed(text: str) -> tuple[str, bool]:
    """Return the first value in `text`, closed after its last whole member if need be."""
    closers, end = "", 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if mark in "[{":
            closers, end = ("]" if mark == "[" else "}") + closers, token.end()
            if len(closers) > _MAX_DEPTH:
                return "", False
        elif mark in "]}":
            closers, end = closers[1:], token.end()
            if not closers:
                return text[:end], True
        elif mark == ",":
            end = token.start()
        # A string that is never closed may hold brackets and commas of its own.
        if re.match(r"""\s*:?\s*("[^"\n]*|'[^'\n]*)(\n|\Z)""", text[token.end() : token.end() + 2000]):
            break
    return text[:end] + closers, False


def _load(source: str) -> Any:
    try:
        return json.loads(source, parse_int=float)
    except ValueError:
        pass
    try:
        # One version of the template prints a Python list.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(source)
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
