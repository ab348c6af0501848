"""Whether a ticket blames the older version. Most blame the newer one, and name a downgrade as the cure."""

import itertools
import re

from kit.features.tickets.mentions import Mention

_BACK = r"(?:\bdowngrad|\brevert|\broll\w* ?back|\b(?:went|go\w*|mov\w+|switch\w*) (?:\S+ )?back)"
_WORSE = r"\b(?:slow|regress|degrad|longer|worse|leak|more (?:\w+ )?memory|memory (?:\w+ )?(?:doub|gr|incr)|as long)"
_BLAME = re.compile(rf"{_WORSE}.*\b(?:after|since|when|once|from)\b.*{_BACK}|{_BACK}.*{_WORSE}")
# These make the downgrade a cure, or an attempt at one.
_RELIEF = re.compile(
    r"\b(?:fix|(?:re)?solv|cur(?:e|ing)|help|avoid|restor|remov|eliminat|disappear|vanish|stop|confirm|work ?around)"
    r"|\b(?:away|gone|rid|fine|fast(?:er)?|normal|less|still|even|also|quick|not?|never)\b|n't\b"
)
_ASIDE = re.compile(
    r"\b(?:because|due to|as(?= it| the)|(?:as|since)(?= (?:\w+ )?[\d.]+ \w))\b.*?(?=,|\band\b|$)|\(.*?\)"
)
_CONTRAST = re.compile(r";|\b(?:but(?! now)|so (?:i|we)|whereas|while|although)\b")
_SEQUEL = re.compile(r"^(?:it|this)\b|\b(?:now|since then|ever since|after that|afterwards)\b")
_MOVE = re.compile(r" ?(?:-+>|→|=>|(?:back |down )?to) ?(?:[a-z][\w-]*[ =]*)?")


def blames_a_downgrade(prose: list[tuple[int, str]], mentions: list[Mention]) -> list[Mention] | None:
    """Return the versions in the first sentence that says that a downgrade made things worse, if there is one."""
    versions: dict[tuple[int, str], list[Mention]] = {}
    for mention in mentions:
        versions.setdefault((mention.line, mention.sentence), []).append(mention)
    for place, following in itertools.pairwise([*prose, (0, "")]):
        named, text = versions.get(place, []), place[1]
        for one, other in itertools.pairwise(named):
            if other.precedes(one) and _MOVE.fullmatch(text, one.end, other.start):
                text = f"{text[: one.start]}downgrade {text[one.start :]}"
                break
        if following not in versions and _SEQUEL.search(following[1].lower()):
            text += f", {following[1]}"
        # Below the title, a downgrade with no version of this package may be of anything.
        if not named and place != prose[0]:
            continue
        parts = _CONTRAST.split(_ASIDE.sub("", text.lower()))
        if any(re.search(_BACK, part) and _BLAME.search(part) and not _RELIEF.search(part) for part in parts):
            return named
    return None
