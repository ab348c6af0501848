"""The versions of one package that a ticket gives reason to measure. The figures say which is good, not the words."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kit.features.tickets.mentions import Mention
from kit.features.tickets.page import Found, Page

MAX_VERSIONS = 6
# The smallest step in the reporter's timings that counts as a change.
JUMP = 1.15

_SINCE = re.compile(r"\b(?:since|before) (?:[\w.-]+ )?$", re.IGNORECASE)
_MOVE = re.compile(r" ?(?:-+>|→|=>|to) ?(?:[A-Za-z][\w-]*[ =]*)?")


class Choice(NamedTuple):
    """A version that the ticket names, or with `<` or `>` the release before it or the newest one."""

    operator: str
    mention: Mention

    def found(self, page: Page) -> Found:
        version = self.mention if self.operator == "==" else self.mention.version
        return page.found(f"{self.operator}{version}", self.mention.line)


@dataclass
class Versions:
    # Oldest first.
    choices: list[Choice] = field(default_factory=list)
    # The release before the oldest, where that may be bad too. It is measured only if no choice is worse than another.
    reserves: list[Choice] = field(default_factory=list)
    # The good and the bad one, for as long as no figure says otherwise.
    guess: tuple[Choice, Choice] | None = None
    # Whether the text sets versions against each other, beyond naming them.
    is_stated: bool = False
    left_out: list[Mention] = field(default_factory=list)


def collect(
    page: Page, mentions: list[Mention], timed: list[tuple[Mention, Found]], exists: Callable[[str], bool]
) -> Versions:
    """`mentions` are one package's, and those from dumps have no sentence. `exists` takes a specifier."""
    every = _distinct(mentions)
    named = [mention for mention in every if exists(f"=={mention}")] or every
    # The title and the first lines name what matters most.
    kept = sorted(sorted(named, key=lambda mention: mention.line)[:MAX_VERSIONS], key=lambda mention: mention.version)
    if not kept:
        return Versions()
    prose = [mention for mention in mentions if mention.sentence]
    together = [pair for pair in itertools.pairwise(prose) if _are_together(*pair)]
    bound = next((m for m in prose if m.covers(kept[0].version) and _is_bound(m, together)), None)
    below, above = Choice("<", bound or kept[0]), Choice(">", kept[-1])
    outer = [choice for choice in (below, above) if exists(choice.found(page).value)]
    choices = [Choice("==", mention) for mention in kept]
    if bound and below in outer:
        choices.insert(0, below)
    elif len(kept) == 1 and (prose or len(every) > 1):
        choices = [*(c for c in outer if c is below), *choices, *(c for c in outer if c is above)]
    return Versions(
        choices,
        reserves=[below] if below in outer and below not in choices and not together else [],
        guess=_guess(choices, timed, together) if len(choices) > 1 else None,
        is_stated=bool(together or bound or len({mention.version for mention in prose}) > 1),
        left_out=[mention for mention in every if mention not in kept],
    )


def _distinct(mentions: list[Mention]) -> list[Mention]:
    """Keep each version's first mention, and a series only if none of its releases is named."""
    first = {str(mention): mention for mention in reversed(mentions)}.values()
    return [
        mention
        for mention in first
        if not any(len(o.version.release) > len(mention.version.release) and mention.covers(o.version) for o in first)
    ]


def _are_together(one: Mention, other: Mention) -> bool:
    return (one.line, one.sentence) == (other.line, other.sentence) and one.version != other.version


def _is_bound(mention: Mention, together: list[tuple[Mention, Mention]]) -> bool:
    """Say whether it is written as a limit, as in `<1.3`, which also speaks of the releases before it."""
    is_in_range = any(mention is lower and upper.operator.startswith("<") for lower, upper in together)
    is_limit = mention.operator == "<" or (mention.operator == ">=" and " install " not in mention.sentence)
    return not is_in_range and (is_limit or bool(_SINCE.search(mention.sentence[: mention.start][-70:])))


def _guess(
    choices: list[Choice], timed: list[tuple[Mention, Found]], together: list[tuple[Mention, Mention]]
) -> tuple[Choice, Choice]:
    """Return the neighbours with the largest step in the reporter's times, or else in their version numbers."""
    pairs = list(itertools.pairwise(choices))
    ratios = [
        (float(after.value) / float(before.value), old, new)
        for old, new in pairs
        if (before := time_of(old, timed)) and (after := time_of(new, timed))
    ]
    if ratios:
        ratio, old, new = max(ratios, key=lambda entry: entry[0])
        if not 1 / JUMP <= ratio <= JUMP:
            return (old, new) if ratio > 1 else (new, old)
    old, new = max(reversed(pairs), key=lambda pair: _likelihood(*pair))
    # "After 1.3 -> 1.2" gives the order in which the reporter had them.
    for one, other in together[:1]:
        is_move = _MOVE.fullmatch(one.sentence, one.end, other.start) and "after " in one.sentence[: one.start].lower()
        if is_move and one.covers(new.mention.version) and other.covers(old.mention.version):
            return new, old
    return old, new


def _likelihood(old: Choice, new: Choice) -> tuple[bool, bool, int]:
    parts = zip(old.mention.version.release, new.mention.version.release, strict=False)
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], parts)))
    return old.operator == "<", bool(old.mention.sentence and new.mention.sentence), -shared


def time_of(choice: Choice, timed: list[tuple[Mention, Found]]) -> Found | None:
    """Return the reporter's time for a version, if the ticket gives just one."""
    times = {fact.value: fact for mention, fact in timed if mention.covers(choice.mention.version)}
    return next(iter(times.values())) if len(times) == 1 and choice.operator == "==" else None
