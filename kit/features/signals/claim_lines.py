"""Read one line of an issue: strip what Markdown and pasting add, then split the test from its change."""

import html
import re
import unicodedata

from kit.features.signals.claims import Claim
from kit.features.signals.keys import read_claim

_DASHES = dict.fromkeys([0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212], "-")
_INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])
_MARKER = re.compile(r"(?:> ?|#+ |[-*+•◦·] ?(?![\d.,]+ ?%)|\d+[.)] |\[[ xX]\] )*")
_TAG = re.compile(r"</?(?:b|br|code|details|em|li|ol|p|pre|strong|summary|ul)(?: [^>]*)?/?>")
_PERCENT = re.compile(r"(?P<sign>[+-]?) ?(?P<digits>(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][+-]?\d+)?) ?%")
_TEST_LIKE = re.compile(
    r"test_(train|eval)|-(train|eval)_\w|\bmodel=|, ?(cuda|cpu) ?,|\(pt2\)|-(cuda|cpu)-|[+-] ?\d[\d.,]* ?%",
    re.IGNORECASE,
)


class UnreadableError(Exception):
    """A line looks like a claim, and this is why it is not one."""


def plain(line: str) -> str:
    """Return a line without bullets, quoting, emphasis, table bars and look-alike characters."""
    line = unicodedata.normalize("NFKC", html.unescape(_TAG.sub("", line))).translate(_DASHES | _INVISIBLE)
    line = re.sub(r"\\([][_*()+.#-])", r"\1", line).replace("**", "").replace("`", "").strip()
    # A table row, or the same copied from the rendered page.
    line = re.sub(r"(?<![:\s]) *[|\t]\s*(?=[+-]?[\d.,]+ ?%)", ": ", line.strip("|"), count=1)
    line = " ".join(line.split())
    marker = _MARKER.match(line)
    return line[marker.end() :] if marker else line


def looks_like_claim(line: str) -> bool:
    """Say whether a line holds a test's name or a signed percentage."""
    return bool(_TEST_LIKE.search(line))


def split(line: str) -> tuple[str, str]:
    """Return the text on each side of the first colon that is not part of a device."""
    test, *rest = re.split(r":(?!\d+[-,\]] ?[a-z(_])", line, maxsplit=1)
    return test.strip(), "".join(rest).strip()


def read_line(line: str) -> Claim:
    """Return the claim in a plain line of the list of affected tests."""
    struck = "It is struck out in the issue. " if "~~" in line else ""
    test, value = split(line.replace("~~", ""))
    if not test or not value:
        raise UnreadableError("expected a test, a colon and a change")
    known = read_claim(test).kind != "unknown"
    if looks_like_claim(_PERCENT.sub("", value)):
        raise UnreadableError("several tests seem to share this line")
    percents = list(_PERCENT.finditer(value))
    if not known and not (_PERCENT.fullmatch(value) and value[0] in "+-"):
        raise UnreadableError("neither the test nor its change is in a known style")
    if len(percents) > 1:
        return read_claim(test, note=f"{struck}The line gives more than one change: {value}")
    if not percents or percents[0].start():
        if re.fullmatch(r"[-+\d., ]+", value):
            raise UnreadableError("the change has no percent sign, and may be cut short")
        return read_claim(test, note=f"{struck}The change is given as text: {value}")
    note = struck if percents[0]["sign"] else f"{struck}The change has no sign, and is read as a rise. "
    if rest := value[percents[0].end() :].strip(" .,;"):
        note += f"The line goes on: {rest}"
    return read_claim(test, _fraction(percents[0]), note.strip())


def _fraction(percent: re.Match[str]) -> float:
    digits = percent["digits"]
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        raise UnreadableError(f"the comma in {digits} could mark decimals or thousands")
    digits = digits.replace(",", "" if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", digits) else ".")
    try:
        fraction = round(float(percent["sign"] + digits) / 100, 12)
    except ValueError:
        raise UnreadableError(f"{digits} is not a number") from None
    if not -1 <= fraction < float("inf"):
        raise UnreadableError("no measurement can change by that much")
    return fraction
