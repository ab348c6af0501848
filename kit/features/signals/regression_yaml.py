"""Read TorchBench's regression YAML."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kit.base.errors import InputError
from kit.features.signals.claims import Claim, Signal, unread_line
from kit.features.signals.keys import read_claim
from kit.features.signals.metrics import ONLY_CONTROL, ONLY_TREATMENT, change, number
from kit.inputs.located_yaml import Node, parse_generated

_ONE_SIDED = {
    "control_only_metrics": ONLY_CONTROL,
    "no_longer_run_in_treatment": ONLY_CONTROL,
    "treatment_only_metrics": ONLY_TREATMENT,
    "newly_run_in_treatment": ONLY_TREATMENT,
}


def read_regression(path: Path, text: str) -> Signal:
    """Return the signal in a regression file."""
    root, unread = _parse(path, _unpasted(text))
    sections = {_text(key): value for key, value in root.pairs()}
    if "details" not in sections:
        raise InputError(f"{path} has no `details`, which holds the tests of a regression file.")
    entries = list(_entries(root))
    old, new = _fields(sections.get("control_env")), _fields(sections.get("treatment_env"))
    return Signal(
        tuple(entry for entry in entries if isinstance(entry, Claim)),
        (*unread, *(entry for entry in entries if isinstance(entry, str))),
        baseline_version=old.get("pytorch_version"),
        version=new.get("pytorch_version"),
        baseline_commit=old.get("pytorch_git_version"),
        commit=new.get("pytorch_git_version"),
    )


def _entries(root: Node) -> Iterator[Claim | str]:
    """Yield each test's claim, or the entry of `Signal.unread` that says why there is none."""
    seen = set()
    for name, section in root.pairs():
        title = _text(name) or ""
        if title != "details" and title not in _ONE_SIDED:
            if read_claim(title).kind != "unknown":
                yield _unread(name, "this test is not indented under `details`")
        elif id(section) in seen:
            yield _unread(name, "this is an alias of a section that was already read")
        elif isinstance(section.value, tuple):
            seen.add(id(section))
            for key, value in section.pairs():
                yield _detail(key, value) if title == "details" else _one_sided(key, title)
        elif isinstance(section.value, list) and title in _ONE_SIDED:
            seen.add(id(section))
            for item in section.items():
                yield _one_sided(item, title)
        elif section.value:
            yield _unread(name, "this should map each test to its values")


def _one_sided(name: Node, title: str) -> Claim | str:
    if test := _text(name):
        return read_claim(test, note=_ONE_SIDED[title])
    return _unread(name, f"an item of {title} is not the name of a test")


def _detail(key: Node, value: Node) -> Claim | str:
    test, fields = _text(key), _fields(value)
    names = [_text(name) for name, _ in value.pairs()]
    if not test or names.count("delta") != 1:
        return _unread(key, "a test needs a name and exactly one `delta`")
    written = fields.get("delta", "").replace("\N{MINUS SIGN}", "-")
    delta = number(written.removesuffix("%"))
    if delta is None:
        return read_claim(test, note=f"The change is not a number: {written or 'null':.200}")
    if written.endswith("%"):
        delta /= 100
    if delta < -1:
        return _unread(key, f"a delta is a fraction, and {written:.30} is a fall of more than everything")
    implied = change(fields.get("control"), fields.get("treatment"))
    if implied is not None and abs(implied - delta) > 0.005:
        return read_claim(test, delta, f"Its control and treatment values give {implied:+.1%} instead.")
    return read_claim(test, delta)


def _unpasted(text: str) -> str:
    """Undo what a trip through a comment or an editor adds, keeping the line numbers."""
    text = text.replace("\N{NO-BREAK SPACE}", " ").replace("\t", "  ")
    return re.sub(r"^```.*", "", text, flags=re.MULTILINE)


def _parse(path: Path, text: str) -> tuple[Node, list[str]]:
    """Return the document, and the last line as unread if only that line is broken."""
    try:
        return parse_generated(text, str(path)), []
    except InputError:
        head, _, last = text.rstrip().rpartition("\n")
        with suppress(InputError):
            root = parse_generated(head, str(path))
            if root.value is not None:
                return root, [unread_line(head.count("\n") + 2, last, "the file ends part way")]
        raise


def _text(node: Node) -> str | None:
    return node.value.strip() if isinstance(node.value, str) else None


def _fields(node: Node | None) -> dict[str, str]:
    pairs = node.pairs() if node else ()
    return {name: text for key, value in pairs if (name := _text(key)) and (text := _text(value))}


def _unread(node: Node, reason: str) -> str:
    return unread_line(node.line, _text(node) or "(not text)", reason)
