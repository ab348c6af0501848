"""Read YAML into a tree that keeps every scalar as typed, and the line of every value."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from kit.base.errors import InputError, suggest

MAX_VALUES = 200_000
MAX_DEPTH = 20

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL", "None"}
_TAGS = {None, "!"} | {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "seq", "map")}
_BLANKS = re.compile("[\t\u00a0\u2000-\u200b\u2028\u2029\u202f\u2060\u3000\ufeff]")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_CURLY_QUOTES = ("\u2018", "\u2019", "\u201c", "\u201d", "\u201e", "\u00ab")


@dataclass(frozen=True, slots=True)
class Node:
    """One value. A mapping holds each key's own node beside its value, for the key's line."""

    value: "str | list[Node] | dict[str, tuple[Node, Node]] | None"
    source: str
    line: int
    quoted: bool = False
    size: int = 1
    depth: int = 0

    def error(self, message: str) -> InputError:
        return _error(self.source, self.line, message)

    def plain(self) -> Any:
        """Return the value as text, None, lists and dicts."""
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {name: item.plain() for name, (_, item) in self.value.items()}
        return self.value

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.error(f"{what} needs one value. Write it after the colon.")
        return self.value.strip()

    def items(self) -> "list[Node]":
        """Return a list's items. One value counts as a list of one, and no value as an empty list."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]

    def entries(self, what: str) -> "dict[str, tuple[Node, Node]]":
        if self.value is None:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must hold `name: value` lines, with a space after each colon.")
        return self.value

    def section(self, what: str, known: Collection[str]) -> "dict[str, Node]":
        """Return a mapping whose keys are all among `known`."""
        entries = self.entries(what)
        for name, (key, _) in entries.items():
            if name not in known:
                raise key.error(f"{what} has no key {name}. {suggest(name.lower(), known)}")
        return {name: value for name, (_, value) in entries.items()}


def parse(text: str, source: str) -> Node:
    """Return the one document in `text`. Errors name `source` and a line."""
    lines = [_checked_line(line, source, number) for number, line in enumerate(text.split("\n"), 1)]
    try:
        documents = _Builder(yaml.parse("\n".join(lines), Loader=_LOADER), source).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line + 1 if error.context_mark else line
        context = f", {error.context} that starts on line {start}" if start != line else ""
        advice = "Check the indentation, brackets and quotes."
        raise _error(source, line, f"this is not valid YAML ({error.problem}{context}). {advice}") from None
    if len(documents) > 1:
        raise documents[1].error("a second document starts here. Remove the `---` above, or use two files.")
    return documents[0] if documents else Node(None, source, 1)


def _error(source: str, line: int, message: str) -> InputError:
    return InputError(f"{source}, line {line}: {message}")


def _checked_line(line: str, source: str, number: int) -> str:
    line = line.rstrip()
    if control := _CONTROLS.search(line):
        raise _error(source, number, f"there is a control character, U+{ord(control[0]):04X}. Remove it.")
    if blank := _BLANKS.search(line.partition("#")[0].rstrip()):
        what = "a tab" if blank[0] == "\t" else f"an invisible character, U+{ord(blank[0]):04X},"
        raise _error(source, number, f"there is {what} in column {blank.start() + 1}. Use plain spaces.")
    return _BLANKS.sub(" ", line)


class _Builder:
    """Builds from parser events, since PyYAML's own composer has no limits and drops duplicate keys."""

    def __init__(self, events: Iterator[Any], source: str) -> None:
        self.events = events
        self.source = source
        self.anchors: dict[str, Node] = {}
        self.count = 0

    def documents(self) -> list[Node]:
        roots = (self.node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent))
        return [root for root in roots if root.value is not None]

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"*{event.anchor} names no earlier anchor. If it is text, put it in quotes."
                raise _error(self.source, line, message)
            node = self.anchors[event.anchor]
            self.charge(node.size, depth + node.depth, line)
            return node
        if event.tag not in _TAGS:
            message = f"the tag {event.tag} is not supported. Remove it, or put the value in quotes."
            raise _error(self.source, line, message)
        before = self.count
        self.charge(1, depth, line)
        if isinstance(event, yaml.ScalarEvent):
            node = self.scalar(event, line)
        else:
            children = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                children.append(self.node(child, depth + 1))
            value = children if isinstance(event, yaml.SequenceStartEvent) else _mapping(children)
            height = 1 + max((child.depth for child in children), default=0)
            node = Node(value, self.source, line, size=self.count - before, depth=height)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def scalar(self, event: Any, line: int) -> Node:
        quoted = bool(event.style) or event.tag == "tag:yaml.org,2002:str"
        if not quoted and event.value.startswith(_CURLY_QUOTES):
            raise _error(self.source, line, f"{event.value} has curly quotes. Use straight ones, or none.")
        if not quoted and event.end_mark.line > event.start_mark.line:
            message = (
                f"the lines from here on run together as one value, {event.value[:80]!r}. "
                "Check for a missing dash, comma or colon, or put the value in quotes."
            )
            raise _error(self.source, line, message)
        return Node(None if not quoted and event.value in _NULLS else event.value, self.source, line, quoted)

    def charge(self, values: int, depth: int, line: int) -> None:
        self.count += values
        if self.count > MAX_VALUES:
            message = f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values."
            raise _error(self.source, line, f"{message} Split it into several files.")
        if depth > MAX_DEPTH:
            message = f"values are nested beyond the limit of {MAX_DEPTH} levels. Check the brackets."
            raise _error(self.source, line, message)


def _mapping(children: list[Node]) -> dict[str, tuple[Node, Node]]:
    entries: dict[str, tuple[Node, Node]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise key.error("a key must be a name. Write `name: value`.")
        if key.value in entries:
            first = entries[key.value][0].line
            raise key.error(f"{key.value} is given twice, first on line {first}. Keep one of them.")
        entries[key.value] = key, value
    if "<<" in entries:
        for merged in entries.pop("<<")[1].items():
            for name, entry in merged.entries("what << merges").items():
                entries.setdefault(name, entry)
    return entries
