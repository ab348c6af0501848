"""Read YAML into a tree that keeps every scalar as typed, and the line of every value."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from kit.base.errors import InputError, suggest

MAX_VALUES = 200_000
MAX_DEPTH = 20

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL", "None"}
_TAGS = {None, "!"} | {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "seq", "map")}
_BLANKS = re.compile("[\t\x85\u00a0\u2000-\u200b\u2028\u2029\u202f\u2060\u3000\ufeff]")
_CURLY_QUOTES = ("\u2018", "\u2019", "\u201c", "\u201d", "\u201e", "\u00ab")


@dataclass(frozen=True, slots=True)
class Node:
    """One value. A mapping is a tuple of keys and values as written, so a key may be there twice."""

    value: "str | list[Node] | tuple[tuple[Node, Node], ...] | None"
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
        if isinstance(self.value, tuple):
            return {name: item.plain() for name, (_, item) in self.entries("a mapping").items()}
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

    def pairs(self) -> "tuple[tuple[Node, Node], ...]":
        return self.value if isinstance(self.value, tuple) else ()

    def entries(self, what: str) -> "dict[str, tuple[Node, Node]]":
        """Return each name's key and value, with what `<<` merges. A name must be given only once."""
        if isinstance(self.value, str | list):
            raise self.error(f"{what} must hold `name: value` lines, with a space after each colon.")
        entries: dict[str, tuple[Node, Node]] = {}
        for key, value in self.pairs():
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

    def section(self, what: str, known: Collection[str]) -> "dict[str, Node]":
        """Return a mapping whose keys are all among `known`."""
        entries = self.entries(what)
        for name, (key, _) in entries.items():
            if name not in known:
                raise key.error(f"{what} has no key {name}. {suggest(name.lower(), known)}")
        return {name: value for name, (_, value) in entries.items()}


def parse(text: str, source: str) -> Node:
    """Return the one document in text that a person typed. What is valid YAML but surely a slip is refused."""
    lines = [_checked_line(line, source, number) for number, line in enumerate(text.split("\n"), 1)]
    events = (_checked_event(event, source) for event in _events("\n".join(lines), source))
    return _Builder(events, source, MAX_VALUES).document()


def parse_generated(text: str, source: str) -> Node:
    """Return the one document in text that a program wrote: of any length, but with few aliases."""
    return _Builder(_events(text, source), source, MAX_VALUES + len(text), max_aliases=100).document()


def _error(source: str, line: int, message: str) -> InputError:
    return InputError(f"{source}, line {line}: {message}")


def _events(text: str, source: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, Loader=_LOADER)
    except yaml.reader.ReaderError as error:
        line = text.partition(chr(error.character))[0].count("\n") + 1
        raise _error(source, line, f"there is a control character, U+{error.character:04X}. Remove it.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line + 1 if error.context_mark else line
        context = f", {error.context} that starts on line {start}" if start != line else ""
        advice = "Check the indentation, brackets and quotes."
        raise _error(source, line, f"this is not valid YAML ({error.problem}{context}). {advice}") from None
    except UnicodeError as error:
        raise InputError(f"{source}: this is not valid YAML ({error}).") from None


def _checked_line(line: str, source: str, number: int) -> str:
    line = line.rstrip()
    if blank := _BLANKS.search(line.partition("#")[0].rstrip()):
        what = "a tab" if blank[0] == "\t" else f"an invisible character, U+{ord(blank[0]):04X},"
        raise _error(source, number, f"there is {what} in column {blank.start() + 1}. Use plain spaces.")
    return _BLANKS.sub(" ", line)


def _checked_event(event: Any, source: str) -> Any:
    line = event.start_mark.line + 1
    if getattr(event, "tag", None) not in _TAGS:
        raise _error(source, line, f"the tag {event.tag} is not supported. Remove it, or put the value in quotes.")
    if isinstance(event, yaml.ScalarEvent) and not _is_quoted(event):
        if event.value.startswith(_CURLY_QUOTES):
            raise _error(source, line, f"{event.value} has curly quotes. Use straight ones, or none.")
        if event.end_mark and event.end_mark.line + 1 > line:
            message = f"the lines from here on run together as one value, {event.value[:80]!r}."
            advice = "Check for a missing dash, comma or colon, or put the value in quotes."
            raise _error(source, line, f"{message} {advice}")
    return event


def _is_quoted(event: yaml.ScalarEvent) -> bool:
    return bool(event.style) or event.tag == "tag:yaml.org,2002:str"


@dataclass
class _Builder:
    """Builds from parser events, since PyYAML's own composer has no limits."""

    events: Iterator[Any]
    source: str
    max_values: int
    max_aliases: int = MAX_VALUES
    anchors: dict[str, Node] = field(default_factory=dict)
    values: int = 0
    aliases: int = 0

    def document(self) -> Node:
        roots = (self.node(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent))
        documents = [root for root in roots if root.value is not None]
        if len(documents) > 1:
            raise documents[1].error("a second document starts here. Remove the `---` above, or use two files.")
        return documents[0] if documents else Node(None, self.source, 1)

    def node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor, depth, line)
        before = self.values
        self.charge(1, depth, line)
        if isinstance(event, yaml.ScalarEvent):
            quoted = _is_quoted(event)
            node = Node(None if not quoted and event.value in _NULLS else event.value, self.source, line, quoted)
        else:
            children = []
            while not isinstance(child := next(self.events), yaml.CollectionEndEvent):
                children.append(self.node(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            value = children if is_list else tuple(zip(children[::2], children[1::2], strict=True))
            height = 1 + max((child.depth for child in children), default=0)
            node = Node(value, self.source, line, size=self.values - before, depth=height)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def alias(self, anchor: Any, depth: int, line: int) -> Node:
        if anchor not in self.anchors:
            raise _error(self.source, line, f"*{anchor} names no earlier anchor. If it is text, put it in quotes.")
        node = self.anchors[anchor]
        self.charge(node.size, depth + node.depth, line)
        self.aliases += 1
        if self.aliases > self.max_aliases:
            raise _error(self.source, line, f"there are more than {self.max_aliases} aliases. Write the values out.")
        return node

    def charge(self, values: int, depth: int, line: int) -> None:
        self.values += values
        if self.values > self.max_values:
            message = f"with its aliases expanded, the file passes the limit of {self.max_values:,} values."
            raise _error(self.source, line, f"{message} Split it into several files.")
        if depth > MAX_DEPTH:
            message = f"values are nested beyond the limit of {MAX_DEPTH} levels. Check the brackets."
            raise _error(self.source, line, message)
