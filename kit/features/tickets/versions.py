"""Which of one package's versions is the good one, and which the bad."""

import itertools
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from kit.features.tickets.direction import blames_a_downgrade
from kit.features.tickets.mentions import Mention
from kit.features.tickets.page import Found, Page

# The smallest step in a table of timings that marks where a regression began.
JUMP = 1.15

# `first bad` also says that what came before it was good.
# `start` is the X of a plain "X to Y", which is good if that is a change, and bad if it is a range.
Role = Literal["good", "bad", "first bad", "fix", "start"]

_CHANGE = re.compile(r"-+>|→|=>|\b(?:to|vs|versus|than|then|compared|instead|over)\b")
_MOVED = re.compile(r"\b(?:upgrad|updat|mov|switch|bump|chang|went|going|after)")
_RANGE = re.compile(r" ?[<≤]=? ?[\w.-]+ ?[<≤]=? ?|,? ?(?:and )?[<≤]=? ?| ?[-–] ?| (?:through|up to) ")
_CLAUSE = re.compile(r"[,;()]|\b(?:but|whereas|while|although|however)\b")
_FIX = re.compile(
    r"\b(?:fixed|resolved|solved|addressed|fix (?:is|will be|landed)) (?:in|by|with|since|as of) \S* ?\S* ?$"
)
_BEGINS = re.compile(
    r"\b(?:since|as of|(?:start|beg[aiu]n|introduc|appear)\w* (?:in|with|from|at)|regression (?:in|with)"
    r"|before|prior to|(?:older|earlier) than)"
    r" (?:(?:upgrading|updating) to )?(?:the )?(?:[\w.-]+ )?(?:version |release )?$"
)
_ONWARDS = re.compile(r"\+(?!\w)| on(?:wards?|(?! ?\w))| \(?(?:and|or) (?:later|newer|above|up|higher)")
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


def read_sides(
    page: Page,
    mentions: list[Mention],
    timed: list[tuple[Mention, Found]],
    prior: set[int],
    prose: list[tuple[int, str]],
) -> Sides:
    """`mentions` are one package's. Those from dumps have no sentence."""
    by_time = _by_time(timed)
    if not by_time and (named := blames_a_downgrade(prose, mentions)) is not None:
        sides = _downgraded(page, named, mentions)
        elsewhere = _roles([mention for mention in mentions if mention not in named], prior, by_words=True)
        blamed = {f"=={mention}" for mention, role in elsewhere if role in ("bad", "first bad")}
        if not (named and sides.good and sides.good.value in blamed):
            return sides
    sides = _from_roles(page, mentions, _roles(mentions, prior, by_words=True) + by_time)
    # Words such as "slow" are the weakest evidence, so they give way where they contradict the rest.
    if not (sides.good or sides.bad) and (firm := _roles(mentions, prior, by_words=False) + by_time):
        retried = _from_roles(page, mentions, firm)
        # "Since 1.2" can also mean "after 1.2", so it does not outweigh a word that calls 1.2 fast.
        if all(retried.mentions):
            sides = retried
    good, bad = sides.mentions or (None, None)
    if good and bad and any(mention.spans(good) and mention.spans(bad) for mention in _with_ranges(mentions)):
        return Sides(bad=sides.bad)
    return sides


def _downgraded(page: Page, named: list[Mention], mentions: list[Mention]) -> Sides:
    """`named` are the versions in the sentence that blames a downgrade."""
    for choices in (named, mentions):
        ends = sorted(
            _distinct([_sharpened(mention, mentions) for mention in choices]), key=lambda mention: mention.version
        )
        if len(ends) == 2:
            bad, good = ends
            return Sides(_exactly(page, good), _exactly(page, bad), True, [good, bad])
    return Sides()


def _from_roles(page: Page, mentions: list[Mention], roles: list[tuple[Mention, Role]]) -> Sides:
    fixes = {mention.version for mention, role in roles if role == "fix"}
    mentions = [mention for mention in mentions if mention.version not in fixes]
    roles = [(mention, role) for mention, role in roles if mention.version not in fixes]
    sure = {str(mention) for mention, role in roles if role == "good"}
    goods = [mention for mention, role in roles if role in ("good", "start") and (not sure or str(mention) in sure)]
    goods = [_sharpened(mention, mentions) for mention in goods]
    bads = [_sharpened(mention, mentions) for mention, role in roles if role in ("bad", "first bad")]
    starts = [mention for mention, role in roles if role == "first bad"]
    every = _distinct([_sharpened(mention, mentions) for mention in mentions])
    is_stated = bool(roles)

    if not bads:
        newer = [mention for mention in every if all(good.precedes(mention) for good in goods)]
        installed = _distinct(
            [mention for mention in mentions if not mention.sentence and any(n.covers(mention.version) for n in newer)]
        )
        if goods:
            bads = installed if len(installed) == 1 else newer if len(newer) == 1 else []
        elif len(every) == 2:
            bads = [max(every, key=lambda mention: mention.version)]
    if not bads:
        return Sides(good=_exactly(page, max(goods, key=lambda mention: mention.version)) if goods else None)

    bad = min(bads, key=lambda mention: (mention.version.release[:2], mention.is_series, mention.version))
    if {str(good) for good in goods} & {str(other) for other in bads}:
        return Sides()
    older = [good for good in goods if good.precedes(bad)]
    if not older:
        older = [mention for mention, role in roles if role == "start" and mention.precedes(bad)]
    # "From 1.2 on" names no release, and the reporter has seen the fault on the installed one.
    later = _distinct([mention for mention in mentions if not mention.sentence and bad.precedes(mention)])
    if bad.is_series and bad in starts and len(later) == 1 and str(later[0]) not in map(str, goods):
        bad = later[0]
    if not goods and not starts:
        older = [mention for mention in every if mention.precedes(bad)]
        older = older if len(older) == 1 else []
    elif not older:
        older = [mention for mention in every if all(mention.precedes(start) for start in starts)] if starts else []
    if older:
        good = max(older, key=lambda mention: mention.version)
        return Sides(_exactly(page, good), _exactly(page, bad), is_stated, [good, bad])
    if starts:
        start = min(starts, key=lambda mention: mention.version)
        return Sides(page.found(f"<{start.version}", start.line), _exactly(page, bad), True, [None, bad])
    if newer := [good for good in goods if all(other.precedes(good) for other in bads)]:
        good = min(newer, key=lambda mention: mention.version)
        return Sides(_exactly(page, good), _exactly(page, bad), True, [good, bad])
    return Sides(bad=_exactly(page, bad))


def _exactly(page: Page, mention: Mention) -> Found:
    return page.found(f"=={mention}", mention.line)


def _distinct(mentions: list[Mention]) -> list[Mention]:
    return list({str(mention): mention for mention in reversed(mentions)}.values())


def _sharpened(mention: Mention, mentions: list[Mention]) -> Mention:
    """Return the one release of a series that the ticket names, or else the installed one, or else the series."""
    if not mention.is_series:
        return mention
    inside = [
        other
        for other in mentions
        if len(other.version.release) > len(mention.version.release) and mention.covers(other.version)
    ]
    for choices in (_distinct(inside), _distinct([mention for mention in inside if not mention.sentence])):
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


def _with_ranges(mentions: list[Mention]) -> list[Mention]:
    """Join the two ends of each range into one mention, so that they get one role."""
    joined: list[Mention] = []
    for mention in mentions:
        last = joined[-1] if joined else mention
        is_next = not last.upper and (last.line, last.sentence) == (mention.line, mention.sentence)
        link = last.sentence[last.end : mention.start]
        if is_next and last.precedes(mention) and _RANGE.fullmatch(link):
            operator = ">" if re.match(r" ?<(?!=) ?[A-Za-z]", link) or last.operator == ">" else ""
            joined[-1] = replace(last, operator=operator, end=mention.end, upper=mention)
        else:
            joined.append(mention)
    return joined


def _roles(mentions: list[Mention], prior: set[int], by_words: bool) -> list[tuple[Mention, Role]]:
    roles: list[tuple[Mention, Role]] = []
    in_prose = [mention for mention in _with_ranges(mentions) if mention.sentence]
    for (line, sentence), mentioned in itertools.groupby(in_prose, lambda mention: (mention.line, mention.sentence)):
        group = list(mentioned)
        text = sentence.lower() if len(sentence.lower()) == len(sentence) else sentence
        paired: dict[int, Role] = {}
        for one, other in itertools.pairwise(group):
            if one.start not in paired:
                paired |= _by_pairing(one, other, text, any(map(other.precedes, in_prose)))
        for mention in group:
            role = _by_position(mention, text) or paired.get(mention.start)
            if by_words and not role:
                role = _by_words(mention, text)
            if line in prior and role in (None, "start"):
                role = "good"
            if mention.upper and " install " not in text:
                is_older = any(other.upper and mention.upper.precedes(other) for other in in_prose)
                roles += _ends(mention, mention.upper, role or ("good" if is_older else None))
            elif role:
                roles.append((mention, role))
    return roles


def _ends(lower: Mention, upper: Mention, role: Role | None) -> list[tuple[Mention, Role]]:
    """Give a range's role to the ends that belong to it. A range with no role is taken to be bad."""
    if role == "good":
        return [(lower, "good"), (upper, "first bad" if upper.operator == "<" else "good")]
    first: Role = "good" if lower.operator == ">" else "first bad" if role and upper.operator else "bad"
    return [(lower, first)] if upper.operator == "<" else [(lower, first), (upper, "bad")]


def _by_pairing(one: Mention, other: Mention, text: str, has_newer: bool) -> dict[int, Role]:
    """Return the roles of two neighbours that a sentence sets against each other, by where each starts."""
    link = text[one.end : other.start]
    is_between = link.strip().startswith("and") and "between" in text[: one.start]
    old, new = sorted((one, other), key=lambda mention: mention.version)
    if not (old.precedes(new) and (is_between or _CHANGE.search(link))):
        return {}
    compared = re.findall(
        r"\b(?:faster|slower|longer|worse|more \w* ?memory)\b", _CLAUSE.split(text[: other.start])[-1]
    )
    if re.search("than|compared", link) and len(compared) == 1 and not _NEGATION.search(text):
        good, bad = (one, other) if compared == ["faster"] else (other, one)
        return {good.start: "good", bad.start: "bad"}
    if link == " to " and re.match(r" (?:fixe[sd]|(?:re)?solve[sd]) (?:it|this|the)\b", text[other.end :]):
        return {one.start: "bad", other.start: "good"}
    if (is_between or link == " to ") and one is old and not (one.upper or _MOVED.search(text)):
        is_good = has_newer and _by_words(replace(one, end=other.end), text) == "good"
        return {old.start: "good", new.start: "good"} if is_good else {old.start: "start", new.start: "bad"}
    return {old.start: "good", new.start: "bad"}


def _by_position(mention: Mention, text: str) -> Role | None:
    before = text[max(0, mention.start - 70) : mention.start]
    if _FIX.search(before):
        return "fix"
    operator = "" if mention.upper else mention.operator
    if operator == "<" or (operator == ">=" and " install " not in text):
        return "first bad"
    if operator in ("<=", ">") or re.search(r"(?:slower|longer|worse) than (?:\w+ ){0,3}$", before):
        return "good"
    if _BEGINS.search(before) or _ONWARDS.match(text, mention.end):
        # "Since upgrading to X" leaves open which release before X was installed.
        return "bad" if "ing to " in before[-40:] else "first bad"
    return None


def _by_words(mention: Mention, text: str) -> Role | None:
    before = _CLAUSE.split(text[: mention.start])[-1]
    after = _CLAUSE.split(text[mention.end :])[0]
    clause = f"{before} {after}"
    if _GOOD.search(clause) and _BAD.search(clause):
        clause = f"{before.split(' and ')[-1]} {after.split(' and ')[0]}"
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
