"""Which of one package's versions is the good one, and which the bad."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Literal

from kit.inputs.tickets.mentions import Mention
from kit.inputs.tickets.page import Found, Page

# The smallest step in a table of timings that marks where a regression began.
JUMP = 1.15

# `first bad` also says that what came before it was good.
Role = Literal["good", "bad", "first bad", "fix"]

_CHANGE = re.compile(r"-+>|→|=>|\b(?:to|vs|versus|than|then|compared|instead|over)\b")
_CLAUSE = re.compile(r"[,;()]|\b(?:but|whereas|while|although|however)\b")
_FIX = re.compile(
    r"\b(?:fixed|resolved|solved|addressed|fix (?:is|will be|landed)) (?:in|by|with|since|as of) \S* ?\S* ?$"
)
_BEGINS = re.compile(
    r"\b(?:since|as of|(?:start|beg[aiu]n|introduc|appear)\w* (?:in|with|from|at)|regression (?:in|with)"
    r"|before|prior to|(?:older|earlier) than)"
    r" (?:(?:upgrading|updating) to )?(?:the )?(?:[\w.-]+ )?(?:version |release )?$"
)
_ONWARDS = re.compile(r"\+(?!\w)| onwards?| \(?(?:and|or) (?:later|newer|above|up|higher)")
_GOOD = re.compile(
    r"\b(?:work(?:s|ed|ing)|fine|fast(?:er)?|quick(?:ly)?|ok(?:ay)?|good|normal|instant\w*|previous(?:ly)?"
    r"|prior|old(?:er)?|downgrad\w+|revert\w*|pin(?:ning|ned)?|back to|used to|baseline|before)\b"
)
_BAD = re.compile(
    r"\b(?:slow\w*|regress\w+|degrad\w+|occurs?|happens?|hangs?|bad|worse|longer|upgrad\w+|updat\w+|affected|leak\w*"
    r"|reproduc(?:e|es|ed)|present|problem|issue)\b"
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n't\b")
_HEADING = re.compile(r"#{1,6} |\W*prior performance\W*$", re.IGNORECASE)


@dataclass
class Sides:
    good: Found | None = None
    bad: Found | None = None
    # Whether words or timings set the versions against each other, beyond there being just two.
    is_stated: bool = False
    # The versions that the two stand for. `<2.3` stands for none.
    mentions: list[Mention | None] = field(default_factory=list)


def prior_lines(page: Page) -> set[int]:
    """Return the lines under the heading with which some issue templates ask for the good version."""
    lines, inside = set(), False
    for line, text in enumerate(page.lines, 1):
        if line - 1 not in page.fenced and _HEADING.match(text[:100]):
            inside = "prior performance" in text.lower()
        if inside and page.in_opening(line):
            lines.add(line)
    return lines


def read_sides(page: Page, mentions: list[Mention], timed: list[tuple[Mention, Found]], prior: set[int]) -> Sides:
    """`mentions` are one package's. Those from dumps have no sentence."""
    by_time = _by_time(timed)
    sides = _from_roles(page, mentions, _roles(mentions, prior, by_words=True) + by_time)
    # Words such as "slow" are the weakest evidence, so they give way where they contradict the rest.
    if not (sides.good or sides.bad) and (firm := _roles(mentions, prior, by_words=False) + by_time):
        retried = _from_roles(page, mentions, firm)
        # "Since 1.2" can also mean "after 1.2", so it does not outweigh a word that calls 1.2 fast.
        if all(retried.mentions):
            return retried
    return sides


def _from_roles(page: Page, mentions: list[Mention], roles: list[tuple[Mention, Role]]) -> Sides:
    fixes = {mention.version for mention, role in roles if role == "fix"}
    mentions = [mention for mention in mentions if mention.version not in fixes]
    roles = [(mention, role) for mention, role in roles if mention.version not in fixes]
    goods = [_sharpened(mention, mentions) for mention, role in roles if role == "good"]
    bads = [_sharpened(mention, mentions) for mention, role in roles if role != "good"]
    starts = [mention for mention, role in roles if role == "first bad"]
    every = _distinct([_sharpened(mention, mentions) for mention in mentions])
    is_stated = bool(roles)

    if not bads:
        newer = [each for each in every if all(_precedes(good, each) for good in goods)]
        installed = _distinct(
            [each for each in mentions if not each.sentence and any(n.covers(each.version) for n in newer)]
        )
        if goods:
            bads = installed if len(installed) == 1 else newer if len(newer) == 1 else []
        elif len(every) == 2:
            bads = [max(every, key=lambda each: each.version)]
    if not bads:
        return Sides(good=_exactly(page, max(goods, key=lambda each: each.version)) if goods else None)

    bad = min(bads, key=lambda each: (each.version.release[:2], each.is_series, each.version))
    if {str(good) for good in goods} & {str(other) for other in bads}:
        return Sides()
    older = [good for good in goods if _precedes(good, bad)]
    if not goods and not starts:
        older = [each for each in every if _precedes(each, bad)]
        older = older if len(older) == 1 else []
    elif not older:
        older = [each for each in every if all(_precedes(each, start) for start in starts)] if starts else []
    if older:
        good = max(older, key=lambda each: each.version)
        return Sides(_exactly(page, good), _exactly(page, bad), is_stated, [good, bad])
    if starts:
        start = min(starts, key=lambda each: each.version)
        return Sides(page.found(f"<{start.version}", start.line), _exactly(page, bad), True, [None, bad])
    return Sides(bad=_exactly(page, bad))


def _exactly(page: Page, mention: Mention) -> Found:
    return page.found(f"=={mention}", mention.line)


def _precedes(one: Mention, other: Mention) -> bool:
    return one.version < other.version and not one.covers(other.version)


def _distinct(mentions: list[Mention]) -> list[Mention]:
    return list({str(mention): mention for mention in reversed(mentions)}.values())


def _sharpened(mention: Mention, mentions: list[Mention]) -> Mention:
    """Return the one release of a series that the ticket names, or else the installed one, or else the series."""
    if not mention.is_series:
        return mention
    inside = [
        each
        for each in mentions
        if len(each.version.release) > len(mention.version.release) and mention.covers(each.version)
    ]
    for choices in (_distinct(inside), _distinct([each for each in inside if not each.sentence])):
        if len(choices) == 1:
            return choices[0]
    return mention


def _by_time(timed: list[tuple[Mention, Found]]) -> list[tuple[Mention, Role]]:
    if len(_distinct([mention for mention, _ in timed])) != len(timed):
        return []
    ordered = sorted(timed, key=lambda pair: pair[0].version)
    steps = [
        (float(after.value) / float(before.value), old, new)
        for (old, before), (new, after) in itertools.pairwise(ordered)
    ]
    if not steps:
        return []
    ratio, old, new = max(steps, key=lambda step: step[0])
    if ratio < 1 / JUMP:
        return [(old, "bad"), (new, "good")]
    return [(old, "good"), (new, "bad")] if ratio > JUMP else []


def _roles(mentions: list[Mention], prior: set[int], by_words: bool) -> list[tuple[Mention, Role]]:
    roles: list[tuple[Mention, Role]] = []
    for (line, sentence), each in itertools.groupby(mentions, lambda mention: (mention.line, mention.sentence)):
        group = list(each)
        if not sentence:
            continue
        text = sentence.lower() if len(sentence.lower()) == len(sentence) else sentence
        paired: dict[int, Role] = {}
        for one, other in itertools.pairwise(group):
            between = text[one.end : other.start]
            is_range = between.strip().startswith("and") and "between" in text[: one.start]
            old, new = sorted((one, other), key=lambda mention: mention.version)
            if (is_range or _CHANGE.search(between)) and _precedes(old, new) and one.start not in paired:
                paired |= {old.start: "good", new.start: "bad"}
        for mention in group:
            role = _by_position(mention, text) or paired.get(mention.start)
            if by_words and not role:
                role = _by_words(mention, text)
            if role or line in prior:
                roles.append((mention, role or "good"))
    return roles


def _by_position(mention: Mention, text: str) -> Role | None:
    before = text[max(0, mention.start - 70) : mention.start]
    if _FIX.search(before):
        return "fix"
    if mention.operator == "<" or (mention.operator == ">=" and " install " not in text):
        return "first bad"
    if mention.operator in ("<=", ">") or re.search(r"(?:slower|longer|worse) than (?:\w+ ){0,3}$", before):
        return "good"
    if _BEGINS.search(before) or _ONWARDS.match(text, mention.end):
        # "Since upgrading to X" leaves open which release before X was installed.
        return "bad" if "ing to " in before[-40:] else "first bad"
    return None


def _by_words(mention: Mention, text: str) -> Role | None:
    before = _CLAUSE.split(text[: mention.start])[-1]
    clause = before + " " + _CLAUSE.split(text[mention.end :])[0]
    if re.search(r"\bafter (?:\S+ )?$", before):
        return None
    if re.search(r"\b(?:compared (?:to|with)|(?:upgrad|updat|mov|switch)\w+ (?:\S+ )?from) (?:\w+ ){0,2}$", before):
        return "good"
    good, bad = bool(_GOOD.search(clause)), bool(_BAD.search(clause))
    if re.search(r"(?:downgrad|revert|roll)\w* (?:\S+ )?from (?:\S+ )?$", before):
        return "bad"
    if re.fullmatch(r" ?not (?:\w+ ){0,2}", before):
        # "Only on 2.0 (not 1.9)" denies what the clause before it says.
        return "good" if _BAD.search(text[: mention.start]) else None
    if good == bad:
        return None
    return "good" if good != bool(_NEGATION.search(clause)) else "bad"
