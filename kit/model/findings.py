"""What a diagnosis finds, as stored."""

from typing import Literal

from pydantic import BaseModel


class Suspect(BaseModel):
    """A function on the path of what was added, whose code changed."""

    name: str
    file: str
    line: int
    share: float
    change: Literal["changed", "new"]
    was: str | None = None
    diff: str


class HotSpot(BaseModel):
    """A function, built-in, operator or kernel, with its own cost per call of the workload on each side."""

    kind: Literal["function", "built-in", "operator", "kernel"]
    name: str
    where: str = ""
    baseline: float
    candidate: float
    baseline_calls: int | None = None
    candidate_calls: int | None = None
    mark: Literal["", "new", "called more"] = ""


class LineShare(BaseModel):
    """A line of the timed function, and its share of each side's time."""

    line: int
    code: str
    baseline: float
    candidate: float


class Explanation(BaseModel):
    summary: str
    unit: str = "s"
    hot_spots: list[HotSpot] = []
    lines: list[LineShare] = []
    notes: list[str] = []


class Oversubscription(BaseModel):
    """The outcome of measuring again with the threads capped."""

    ranks: int
    threads: int
    cores: int
    cap: int
    # None when the capped comparison could not tell.
    is_cause: bool | None
    # The key of that comparison.
    capped: str


class Point(BaseModel):
    """One release or commit that a bisection visited, against the good end."""

    version: str
    position: int
    status: Literal["good", "bad", "skipped"]
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # False if the budget ended first, and it was placed by its estimate alone.
    certain: bool = True
    reason: str = ""


class Bisection(BaseModel):
    """`last_good` and `first_bad` are neighbours on the way from the good end to the bad end."""

    package: str
    last_good: str | None = None
    first_bad: str | None = None
    skipped: list[str] = []
    # True when the good end is the newer one, so that `last_good` is the release with the fix.
    fixed: bool = False
    # Skipped versions that lie between the two, and may be the answer.
    hidden: list[str] = []
    confirmed: bool | None = None
    share: float | None = None
    commits: dict[str, str] = {}
    points: list[Point] = []
    # The cell that searched, in a matrix where several did.
    cell: str | None = None
    note: str = ""
