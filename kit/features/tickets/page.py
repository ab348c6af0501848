"""A ticket's text as lines, with who wrote each."""

import re
from typing import NamedTuple

from kit.base.errors import InputError
from kit.features.scripts.fences import Fence, fences
from kit.features.scripts.install_lines import shortened
from kit.features.scripts.pasted import plain_lines

MAX_TICKET = 1 << 20

ISSUE_URL = re.compile(
    r"https?://(?P<host>[\w.-]{1,253})(?P<port>:\d{1,5})?/(?P<owner>\w[\w-]{0,38})"
    r"/(?P<repository>(?!\.+/)[\w.-]{1,100})/(?:issues|pull)/(?P<number>\d{1,10})(?:[/?#]\S*)?",
    re.ASCII | re.IGNORECASE,
)
# As `fetching` writes it, as a saved ticket has it, and as a copy of the rendered page has it.
_AUTHOR = re.compile(r"\[(@[\w\[\]-]{1,50}|reporter|maintainer|commenter)\]|([\w-]{1,39}) commented (?:on |\d).{0,40}")


class Found(NamedTuple):
    """What was read, and the line that says so. An argument has line 0 and the quote "given"."""

    value: str
    line: int
    quote: str


class Post(NamedTuple):
    """`lines[start:stop]` is the post."""

    start: int
    stop: int
    author: str


class Page:
    def __init__(self, text: str) -> None:
        check_size(len(text.encode(errors="replace")), "The ticket")
        self.lines = plain_lines(text)
        self.posts = _posts(self.lines)
        self.fences = [
            Fence(post.start + start, post.start + stop, language)
            for post in self.posts
            for start, stop, language in fences(self.lines[post.start : post.stop])
        ]
        self.fenced = {index for start, stop, _ in self.fences for index in range(start - 1, stop + 1)}
        self.authors = [post.author for post in self.posts for _ in range(post.start, post.stop)]
        first = next((index for index, line in enumerate(self.lines) if line.strip()), 0)
        self.title_line = first + 1
        self.title = "" if first in self.fenced else shortened(self.lines[first].lstrip("# "), 200)
        self.repository: Found | None = None
        for index, line in enumerate(self.lines[first : first + 3], first):
            if url := ISSUE_URL.fullmatch(line.strip()):
                self.repository = self.found(url["repository"], index + 1)

    def found(self, value: str, line: int) -> Found:
        return Found(value, line, shortened(self.lines[line - 1][:1000]))

    def in_opening(self, line: int) -> bool:
        return line <= self.posts[0].stop

    def by_reporter(self, line: int) -> bool:
        return self.authors[line - 1] == self.posts[0].author


def check_size(size: int, name: str) -> None:
    if size > MAX_TICKET:
        raise InputError(
            f"{name} is larger than the limit of {MAX_TICKET / 2**20:g} MiB. "
            "Save the part with the script and the versions to a file, and give that."
        )


def _posts(lines: list[str]) -> list[Post]:
    marks = [(index, mark[1] or mark[2]) for index, line in enumerate(lines) if (mark := _AUTHOR.fullmatch(line))]
    # What comes before the first author's name is the title, unless there is more of it than a title and a link.
    if marks and sum(bool(line.strip()) for line in lines[: marks[0][0]]) <= 2:
        marks[0] = (0, marks[0][1])
    else:
        marks.insert(0, (0, "reporter"))
    stops = [start for start, _ in marks[1:]] + [len(lines)]
    return [Post(start, stop, author) for (start, author), stop in zip(marks, stops, strict=True)]
