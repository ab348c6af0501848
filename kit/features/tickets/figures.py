"""The times that the reporter gives for each version."""

import bisect
import re
from collections import defaultdict

from kit.features.tickets.mentions import Mention
from kit.features.tickets.page import Found, Page

# How far below a line that names a version its timing may be.
REACH = 25

_SECONDS = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "micro": 1e-6, "m": 1e-3, "milli": 1e-3, "": 1.0}
_TIME = re.compile(
    r"(?<![\w.,±-])(?<!± )(?<!\+- )(?<!\+/- )(?<!less than )(?<!more than )(?<!under )(?<!over )(?<![<>])"
    r"(?:(?P<minutes>\d{1,4}) ?m(?:in)? ?(?=\d))?"
    r"(?P<number>\d{1,3}(?:,\d{3}){1,3}|\d{1,9}(?:\.\d{1,20})?) ?"
    r"(?:(?P<prefix>[nuµμm]|micro|milli|)s(?:ec(?:ond)?s?)?|(?P<long>min(?:ute)?s?))(?![\w/])"
)
_CPU_TIME = re.compile(r"\s*+(?:user|sys|CPU times)\b")
_EARLIER = re.compile(r"\b(?:older|old|previous(?:ly)?|before|earlier|used to)\b", re.IGNORECASE)
_FROM_TO = re.compile(r"\bfrom (?:\w++ |~){0,2}[\d.]++ ?\w++ to (?:\w++ |~){0,2}\d")


class Timings:
    def __init__(self, page: Page, prose: list[tuple[int, str]]) -> None:
        self.page = page
        self.sentences = [
            (line, sentence, times)
            for line, sentence in prose
            if page.by_reporter(line) and not _CPU_TIME.match(sentence) and (times := _times(sentence))
        ]
        self.lines = [line for line, _, _ in self.sentences]

    def of(self, mentions: list[Mention]) -> list[tuple[Mention, Found]]:
        """Pair one package's versions with the times beside them, or with the one time below a heading."""
        groups = defaultdict(list)
        for mention in mentions:
            if mention.sentence and self.page.by_reporter(mention.line):
                groups[mention.line, mention.sentence].append(mention)
        pairs = []
        following = [*(line for line, _ in groups), len(self.page.lines) + 1][1:]
        for ((line, sentence), group), stop in zip(groups.items(), following, strict=True):
            times = [(line, seconds) for seconds in _times(sentence)]
            is_heading = len(sentence) < 50 or sentence.endswith(":")
            if not times and len(group) == 1 and is_heading and line != self.page.title_line:
                first = bisect.bisect_right(self.lines, line)
                last = bisect.bisect_left(self.lines, min(stop, line + REACH))
                times = [(below, seconds) for below, _, times in self.sentences[first:last] for seconds in times]
            if len(times) == len(group):
                pairs += [(mention, self._found(*time)) for mention, time in zip(group, times, strict=True)]
        return pairs

    def before_and_after(self) -> tuple[Found, Found] | None:
        """Return two times that the opening post sets against each other without naming versions."""
        opening = [sentence for sentence in self.sentences if self.page.in_opening(sentence[0])]
        changes = [(line, times) for line, text, times in opening if len(times) == 2 and _FROM_TO.search(text)]
        if len(changes) == 1:
            line, (good, bad) = changes[0]
            return self._found(line, good), self._found(line, bad)
        if [len(times) for _, _, times in opening] == [1, 1]:
            earlier = [self._found(line, times[0]) for line, text, times in opening if _EARLIER.search(text)]
            later = [self._found(line, times[0]) for line, text, times in opening if not _EARLIER.search(text)]
            if earlier and later:
                return earlier[0], later[0]
        return None

    def _found(self, line: int, seconds: float) -> Found:
        return self.page.found(f"{seconds:.6g}", line)


def _times(sentence: str) -> list[float]:
    times = []
    for time in _TIME.finditer(sentence):
        scale = 60 if time["long"] else _SECONDS[time["prefix"]]
        times.append(60 * int(time["minutes"] or 0) + scale * float(time["number"].replace(",", "")))
    return [seconds for seconds in times if seconds]
