"""The versions that a ticket's prose names, and whose each one is."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from kit.features.tickets.names import distribution, is_english, is_system
from kit.features.tickets.page import Page

MAX_MENTIONS = 1000
MAX_SENTENCE = 1000

_NUMBER = re.compile(
    r"(?<![\w.+/#$])(?P<v>[vV]\.?)?(?P<version>[0-9]{1,4}(?:\.[0-9]{1,3}){0,3}(?:\.?(?:a|b|rc|dev|post)[0-9]{1,9})?)"
    r"(?P<wild>\.[*xX])?(?![\w%×]|\.\d|,\d{3})"
)
_UNIT = re.compile(
    r"(?: ?(?:to|-|–|->|and|vs\.?) ?~?[\d.]++)? ?(?:[nµμum]?s|secs?|seconds?|(?:milli|micro)seconds?|min(?:ute)?s?|h"
    r"|hours?|x|times|fold|[kmgt]i?b|[gm]hz|it/s|[km]|million|percent)\b| ?(?:[%×±]|\+/?-)",
    re.IGNORECASE,
)
_BEFORE = re.compile(
    r"(?:(?<![\w.-])(?P<word>[A-Za-z][\w.-]*?)(?:\[[\w,-]*+\])?(?:'s)?(?P<said>[ :]++(?i:versions?|releases?))?"
    r"(?P<link> (?:from|to|between|since))?[ :(]*+)?(?P<operator>[<>=~]=|(?<![-=>])[<>]|[=@≥≤-])? *+$"
)
_AFTER = re.compile(r"(?: (?:version |release )?of | ?[<≤]=? ?)([A-Za-z][\w.-]*\w)")
_LEADS = re.compile(
    r"(?:\b(?:in|on|with|since|from|to|between|than|vs\.?|versus|versions?|releases?|using|under|before|after|and|not)"
    r"|->|→|=>|[<>=]=?) *+$",
    re.IGNORECASE,
)
_CHAIN = re.compile(
    r"(?:[ ,&/()→=<≤>–-]|\b(?:and|or|to|through|vs\.?|versus|not|from|than|in|on|with|compared|version)\b)*+"
)
_NOT_PROSE = re.compile(
    r"https?://\S++|(?<!\S)\S{0,200}[/\\]\S{0,200}[/\\]\S*+|<!--.{0,500}?-->|[`\"]|\*\*(?![ ,])|(?<!\.)\*\*"
)


@dataclass
class Mention:
    version: Version
    # Whether it stands for a series of releases, as 2.1 and 2.1.* do.
    is_series: bool
    # None if the ticket does not say whose it is.
    owner: str | None
    operator: str
    line: int
    sentence: str = ""
    start: int = 0
    end: int = 0
    # Whether the owner's name stands beside it, and not only beside an earlier one in a list.
    is_named: bool = False

    def covers(self, other: Version) -> bool:
        release = self.version.release
        return other.release[: len(release)] == release if self.is_series else other == self.version

    def __str__(self) -> str:
        return f"{self.version}.*" if self.is_series else str(self.version)


def sentences(page: Page, skipped: Collection[int], code_lines: Collection[int]) -> Iterator[tuple[int, str]]:
    """Yield the prose with its line numbers. Of code, only the comments are prose."""
    for line, text in enumerate(page.lines, 1):
        if line in code_lines:
            text = text.partition("#")[2]
        if text and line not in skipped and not re.match(r" *+(?:[-*] \[[ xX]\]|> [A-Za-z])", text):
            plain = _NOT_PROSE.sub("", text[: 10 * MAX_SENTENCE])
            for sentence in re.split(r"(?<=[.!?])(?<!vs\.)(?<!e\.g\.)(?<!i\.e\.)(?<!dev\.)(?<!std\.) +", plain):
                yield line, sentence[:MAX_SENTENCE]


def read_mentions(page: Page, prose: list[tuple[int, str]], known: Collection[str]) -> list[Mention]:
    """`known` has the names that the ticket is known to use for packages."""
    every = (
        mention for line, sentence in prose for mention in _in_sentence(sentence, line, line - 1 in page.fenced, known)
    )
    return list(itertools.islice(every, MAX_MENTIONS))


def _in_sentence(sentence: str, line: int, is_output: bool, known: Collection[str]) -> Iterator[Mention]:
    last: Mention | None = None
    for number in _NUMBER.finditer(sentence):
        typed, after = number["version"], sentence[number.end() : number.end() + 60]
        before = sentence[max(0, number.start() - 60) : number.start()]
        is_marked = bool(number["v"] or number["wild"] or typed.count(".") > 1)
        if not is_marked and (
            _UNIT.match(after) or ("." not in typed and not re.search(r"[A-Za-z] ?[<>=]*+ ?$", before))
        ):
            continue
        try:
            version = Version(typed)
        except InvalidVersion:
            continue
        owner, operator, said = _owner(before, after, known)
        chained = bool(last and _CHAIN.fullmatch(sentence, last.end, number.start()))
        is_named = bool(owner)
        # A setting such as `momentum=0.9`, or a fraction such as 0.05.
        is_setting = re.search(r"\w ?= ?$", before) and owner not in known and not is_system(owner or "")
        if not is_marked and (is_setting or (re.match(r"\d\d?\.0\d", typed) and not owner)):
            continue
        if last and chained and not owner and _is_alike(last, version):
            owner = last.owner
        if "." not in typed and not number["wild"]:
            # `v2` and `pandas 2` are versions, and `step 2` is not.
            if owner not in known and not (number["v"] and not owner):
                continue
        elif not is_marked and not (said or owner in known or (owner and (is_system(owner) or len(operator) == 2))):
            is_label = not before.strip(" #*•|-") and (not after.strip(" *") or after.lstrip(" *")[:1] in ":|")
            is_led = _LEADS.search(before) or chained or re.match(r" ?(?:->|→|vs|is |was |takes |and later)", after)
            if is_output or not (is_label or is_led or owner):
                continue
        is_series = bool(number["wild"]) or (
            len(version.release) < 3 and operator != "==" and version.base_version == str(version)
        )
        last = Mention(version, is_series, owner, operator, line, sentence, number.start(), number.end(), is_named)
        yield last


def _owner(before: str, after: str, known: Collection[str]) -> tuple[str | None, str, bool]:
    """Return whose version lies between two texts, its operator, and whether it is called a version."""
    # As `sys.version` prints it.
    if after.startswith((" (default,", " (main,", " (tags/", " | packaged by")):
        return "python", "", True
    match = _BEFORE.search(before)
    assert match is not None
    operator = {"≥": ">=", "≤": "<=", "=": "==", "@": "", "-": "", None: ""}.get(match["operator"], match["operator"])
    word = (match["word"] or "").rstrip(".-")
    name = distribution(word)
    said = bool(match["said"]) or word.lower() in ("version", "versions", "release")
    if name and not (word.islower() and name == "release"):
        if name in known or is_system(name):
            return name, operator, said
        if not match["link"] and not is_english(word) and not re.search(r"[:(] *$", before):
            return name, operator, said
    if (following := _AFTER.match(after)) and (name := distribution(following[1])) and not is_english(name):
        return name, operator, said
    return None, operator, said


def _is_alike(earlier: Mention, version: Version) -> bool:
    if earlier.owner == "python":
        return version.major == 3
    return abs(earlier.version.major - version.major) <= 2
