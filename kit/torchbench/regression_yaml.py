"""Read TorchBench's regression YAML.

It is read as nodes and never built into objects. That keeps line numbers and repeated keys, leaves
versions and hashes as they were typed, and expands no alias.
"""

import re
from contextlib import suppress
from pathlib import Path

import yaml

from kit.base.errors import InputError
from kit.torchbench.claims import Claim, Signal, unread_line
from kit.torchbench.keys import read_claim
from kit.torchbench.metrics import ONLY_CONTROL, ONLY_TREATMENT, change, number

_DEEPEST = 20
_MOST_ALIASES = 100
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ONE_SIDED = {
    "control_only_metrics": ONLY_CONTROL,
    "no_longer_run_in_treatment": ONLY_CONTROL,
    "treatment_only_metrics": ONLY_TREATMENT,
    "newly_run_in_treatment": ONLY_TREATMENT,
}
_NULL = ("", "null", "~")


def read_regression(path: Path, text: str) -> Signal:
    """Return the signal in a regression file."""
    root, unread = _compose(path, _unpasted(text))
    sections = {_text(key): value for key, value in _items(root)}
    if "details" not in sections:
        raise InputError(f"{path} has no `details`, which holds the tests of a regression file.")
    claims: list[Claim] = []
    seen = set()
    for name, section in _items(root):
        title = _text(name) or ""
        if title != "details" and title not in _ONE_SIDED:
            if read_claim(title).kind != "unknown":
                unread.append(_unread(name, "this test is not indented under `details`"))
            continue
        if id(section) in seen:
            unread.append(_unread(name, "this is an alias of a section that was already read"))
        elif isinstance(section, yaml.MappingNode):
            seen.add(id(section))
            for key, value in _items(section):
                entry = _detail(key, value) if title == "details" else _one_sided(key, title)
                if isinstance(entry, Claim):
                    claims.append(entry)
                else:
                    unread.append(entry)
        elif isinstance(section, yaml.SequenceNode) and title in _ONE_SIDED:
            seen.add(id(section))
            for item in section.value:
                if test := _text(item):
                    claims.append(read_claim(test, note=_ONE_SIDED[title]))
                else:
                    unread.append(_unread(item, f"an item of {title} is not the name of a test"))
        elif section.value and section.value not in _NULL:
            unread.append(_unread(name, "this should map each test to its values"))
    old, new = _fields(sections.get("control_env")), _fields(sections.get("treatment_env"))
    return Signal(
        tuple(claims),
        tuple(unread),
        baseline_version=old.get("pytorch_version"),
        version=new.get("pytorch_version"),
        baseline_commit=old.get("pytorch_git_version"),
        commit=new.get("pytorch_git_version"),
    )


def _one_sided(key: yaml.Node, title: str) -> Claim | str:
    test = _text(key)
    return read_claim(test, note=_ONE_SIDED[title]) if test else _unread(key, "this names no test")


def _detail(key: yaml.Node, value: yaml.Node) -> Claim | str:
    test, fields = _text(key), _fields(value)
    names = [_text(name) for name, _ in _items(value)]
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


def _compose(path: Path, text: str) -> tuple[yaml.Node | None, list[str]]:
    try:
        return _bounded(path, text), []
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", None) or "it holds a control character"
    head, _, last = text.rstrip().rpartition("\n")
    with suppress(yaml.YAMLError, UnicodeError):
        if root := _bounded(path, head):
            return root, [unread_line(head.count("\n") + 2, last, "the file ends part way")]
    raise InputError(f"{where}: this is not valid YAML ({problem}).")


def _bounded(path: Path, text: str) -> yaml.Node | None:
    depth = aliases = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > _DEEPEST or aliases > _MOST_ALIASES:
            raise InputError(
                f"{path} has more than {_DEEPEST} levels or {_MOST_ALIASES} aliases, "
                "which no regression file needs. Write the values out."
            )
    root: yaml.Node | None = yaml.compose(text, _LOADER)
    return root


def _items(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    return list(node.value) if isinstance(node, yaml.MappingNode) else []


def _text(node: yaml.Node) -> str | None:
    return str(node.value).strip() if isinstance(node, yaml.ScalarNode) and node.value not in _NULL else None


def _fields(node: yaml.Node | None) -> dict[str, str]:
    return {name: text for key, value in _items(node) if (name := _text(key)) and (text := _text(value))}


def _unread(node: yaml.Node, reason: str) -> str:
    return unread_line(node.start_mark.line + 1, _text(node) or "(not text)", reason)
