"""What a diagnosis finds, as stored."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal["function", "built-in", "operator", "kernel", "native"]


class Suspect(BaseModel):
    """A function on the path of what was added, whose code changed."""

    name: str
    package: str = ""
    file: str
    # The first line that changed.
    line: int
    share: float
    change: Literal["changed", "new"]
    was: str | None = None
    diff: str
    # For each line of the diff, the line of its own side's file where that statement begins.
    numbers: list[int | None] = []


class HotSpot(BaseModel):
    """A function, built-in, operator or kernel, with its own cost per call of the workload on each side."""

    kind: Kind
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


class Flame(BaseModel):
    """A box of the candidate's flame graph, placed by shares of the whole, with its function's cost on each side."""

    name: str
    where: str
    depth: int
    start: float
    width: float
    baseline: float
    candidate: float


class Explanation(BaseModel):
    summary: str
    # The part of the summary that still holds once the cause is proven.
    inner: str = ""
    # What differs where the two call trees part.
    differences: list[str] = []
    flames: list[Flame] = []
    unit: str = "s"
    hot_spots: list[HotSpot] = []
    lines: list[LineShare] = []
    notes: list[str] = []


class Figure(BaseModel):
    """A ratio to the good side, with its interval."""

    ratio: float | None = None
    low: float | None = None
    high: float | None = None


class Attempt(Figure):
    """One copy of the bad side. `void` says why it proves nothing, if it does not."""

    undone: list[str]
    pairs: int
    share: float
    void: str = ""


class Change(BaseModel):
    """Lines of a definition in a file, a whole compiled module, or a package with its version on each side."""

    name: str
    package: str = ""
    file: str = ""
    lines: list[int] = []
    compiled: bool = False
    # For a package, the one that requires exactly its later release.
    pinned_by: str = ""
    was: str | None = None
    now: str | None = None


class Proof(Figure):
    """What happened when the suspected change was undone in the bad side. `share` is of the log slowdown."""

    status: Literal["proven", "partial", "refuted", "not shown"]
    undone: list[str] = []
    share: float | None = None
    outputs: Literal["same", "different", "unknown"] = "unknown"
    reason: str = ""
    changes: list[Change] = []
    # The slowdown needs all of the changes, so undoing either removes it. The figures and the patch are the first's.
    either: bool = False
    patch: str = ""
    # The user's files that the patch quotes, and that are not attached. With any, only fix.patch has its text.
    withheld: list[str] = []
    workaround: str = ""
    attempts: list[Attempt] = []

    @property
    def has_patch(self) -> bool:
        return bool(self.patch or self.withheld)


class OperatorScript(Figure):
    """A workload that calls one of torch's operators, and has itself regressed."""

    name: str
    source: str


class Newest(Figure):
    """The newest release, with the status of a fix. `reason` says why it was not measured."""

    package: str
    version: str
    # False if later ones do not fit the sides' Python or their other requirements.
    is_last: bool = True
    status: str = "unknown"
    outputs: str = "unknown"
    # The other metrics that have regressed in it, and what speaks against its figures.
    worse_in: list[str] = []
    alerts: list[str] = []
    reason: str = ""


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


class Holder(BaseModel):
    """What keeps leaked memory alive. A place is a file, named as a suspect's is, and a line."""

    # Its type and the way to it from a variable. With no name, no Python object was found that holds the memory.
    kind: str = ""
    name: str = ""
    # Of the growth, by the sizes of the objects that it keeps.
    share: float
    # The type of most of what it keeps, and the nodes of autograd graphs that each call adds to that.
    kept: str = ""
    graph_nodes: float = 0
    grows_at: tuple[str, int] | None = None
    allocated_at: tuple[str, int] | None = None
    # The most entries that it can have, if there is a limit.
    capacity: int | None = None


class Leak(BaseModel):
    holders: list[Holder] = []
    # Why the search could not be made.
    problem: str = ""


# The kinds of work that can be new, those that cost a GPU most first.
WorkKind = Literal[
    "recompilation",
    "graph break",
    "decomposition",
    "to host",
    "wait",
    "wider dtype",
    "larger shape",
    "to device",
    "scatter",
    "operators",
]


class WorkPlace(BaseModel):
    file: str = ""
    function: str = ""
    line: int = 0
    # The nearest functions above it, innermost first.
    callers: list[str] = []


class WorkChange(WorkPlace):
    """One kind of work that a function of the candidate adds. Each dict counts operators by their names."""

    kind: WorkKind
    added: dict[str, int]
    # What the function no longer runs.
    removed: dict[str, int] = {}
    # The dtype or the shape on each side, or torch.compile's reason as `now`.
    was: str = ""
    now: str = ""
    # The bytes that are read and written, less those of the work that it replaces.
    moved: int = 0
    is_minor: bool = False
    # The other functions whose tensors have changed in the same way, later in the call.
    followers: int = 0


class HeldMemory(WorkPlace):
    """The MiB that one function's tensors add to the peak."""

    added: float


class Work(BaseModel):
    """How the work that the two sides ask of torch differs, in one call."""

    # Operators, FLOPs, bytes, waits, copies, graph breaks and recompilations, for the baseline and the candidate.
    totals: dict[str, tuple[int, int]] = {}
    changes: list[WorkChange] = []
    # The baseline's operators that have no counterpart in the candidate.
    dropped: int = 0
    memory: list[HeldMemory] = []
    # The functions whose code has changed and whose work differs, or that of their callees, the earliest first.
    sources: list[str] = []
    # Whether the changes are of the first call, since later calls have none.
    is_first_call: bool = False
    # False if two runs of the baseline differed. What varied is left out.
    is_steady: bool = True
    stand_ins: list[str] = []

    @property
    def is_same(self) -> bool:
        return self.is_steady and not (self.changes or self.dropped)

    @property
    def lead(self) -> WorkChange | None:
        """The change that is most likely to cost time."""
        return next((change for change in self.changes if not change.is_minor), None)

    def shares_lead_with(self, other: "Work") -> bool:
        """Say whether it adds the work that leads the other's changes, in whichever function."""
        lead = other.lead
        alike = (change for change in self.changes if lead and change.kind == lead.kind and not change.is_minor)
        return any(lead and next(iter(lead.added)) in change.added for change in alike)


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


class Mix(Figure):
    """The good side with these packages as the bad side has them. It is `bad` if it has most of the regression."""

    packages: list[str]
    status: Literal["good", "bad", "skipped"]
    certain: bool = True
    reason: str = ""


class Pin(Figure):
    """The bad side with these releases, and the status of a fix. With `conflicts`, a package there rules one out."""

    requirements: list[str]
    status: str
    conflicts: bool = False


class Narrowing(BaseModel):
    """How the packages that matter were found among all that differ between two sides."""

    good: str
    bad: str
    whole: Figure = Figure()
    changes: list[Change] = []
    # The changed packages that neither side imported.
    unused: list[str] = []
    mixes: list[Mix] = []
    # Those of the packages found that the first cannot change without.
    forced: list[str] = []
    pin: Pin | None = None
    note: str = ""


class Bisection(BaseModel):
    """`last_good` and `first_bad` are neighbours on the way from the good end to the bad end."""

    package: str
    # Where the sides differ in many packages: the fewest that bring the regression, with `package` first.
    packages: list[str] = []
    narrowing: Narrowing | None = None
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
