"""What the kit and its workers say to each other. Times are seconds and sizes are bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Tool = Literal["sampler", "tracer", "kernels", "operators", "holders", "probe", "plain"]
# The key of a case that names one benchmark of a suite.
BENCHMARK = "benchmark"
# The kind of a span that is a phase of a script's steps, and those phases.
STEPS = "steps"
START_UP, FIRST_STEP, STEADY_STEP, BETWEEN_STEPS = "start-up", "first step", "steady step", "between steps"


class Outline(NamedTuple):
    """What to record of a script that runs whole."""

    # After this many reads of its clock, a script is left to go on at its own speed.
    most_marks: int
    # The names by which it may call a clock, and the lines whose readings it may subtract from each other.
    clocks: Sequence[str] = ()
    subtracted_lines: Sequence[int] = ()
    uses_timeit: bool = False
    # Statements to time: the first line, the last, and whether the script asks for them to be repeated.
    timed: Sequence[tuple[int, int, bool]] = ()
    # Whether their last expression is an output, and whether the script may end once they have run often enough.
    keeps_values: bool = False
    stops_early: bool = False
    last_line: int | None = None
    # Loops that may run over sizes: their lines, their variables, and whether their values are written out.
    loops: Sequence[tuple[int, int, Sequence[str], bool]] = ()
    # Lines that print timings or versions, and the variables that are neither, with their lines.
    unrelated_prints: Sequence[int] = ()
    assignments: Sequence[tuple[str, int]] = ()
    # The lines and variables that show a result, and the results that are printed beside a timing, with their lines.
    result_lines: Sequence[int] = ()
    result_names: Sequence[str] = ()
    shown: Sequence[tuple[int, str]] = ()
    # For each neighbour that the script imports: its file, its unrelated prints and its result lines.
    neighbour_prints: Sequence[tuple[str, Sequence[int], Sequence[int]]] = ()
    # Whether to look for a step that repeats, since the script does not say what to time.
    finds_steps: bool = False
    # Whether its work is counted. How often its lines run must then not depend on the time that they take.
    is_counted: bool = False


class Span(NamedTuple):
    """A stretch of a script. Each end is the running lines, outermost first, and then `loop:pass` for each loop.

    For a phase of its steps, `start` says what repeats and `end` is the phase.
    """

    start: str
    end: str
    # `clock`, `cpu clock`, `steps`, or `statements` if the lines at the ends are part of it.
    kind: str
    labels: dict[str, Any]
    seconds: list[float]


class StepLimit(NamedTuple):
    """A script or a command is stopped after this many steps of `source`, or once any steps have taken this long."""

    source: str = ""
    steps: int | None = None
    seconds: float | None = None
    # Whether to read the memory that the steps keep, and the rise of the resident size that stops them too.
    follows_memory: bool = False
    max_growth: int | None = None


class StepsSeen(NamedTuple):
    source: str = ""
    steps: int = 0
    # The mean time from one step to the next.
    period: float = 0
    stopped: bool = False
    # The fields of a `Repeated`, if memory was followed.
    memory: Any = None
    # Why the function that was named as the step could not be timed.
    problem: str = ""


class Program(NamedTuple):
    """The first order to a new process: run these imports. The reply is `Ready`."""

    form: str
    source: str
    function: str
    lines: tuple[int, int] | None
    arguments: tuple[str, ...]
    path: str
    module: str
    folders: list[str]
    imports: list[tuple[int, str]]
    threads: int | None
    device: str
    # The modules whose file and version the worker reports.
    watch: list[str]
    outline: Outline | None = None
    will_fork: bool = False
    # Those of a suite that its forks will run.
    benchmarks: Sequence[str] = ()
    # Modules to import after the leading ones.
    late_imports: Sequence[str] = ()
    command: str = ""
    # The function that is one step, as MODULE:FUNCTION, and the folder of the code whose own timer can mark steps.
    step: str = ""
    project: str = ""
    # The user's working tree, where the side runs in a copy of it.
    repository: str = ""
    # The process fills these in once it has run the imports.
    import_seconds: float = 0
    import_size: int | None = None


class Ready(NamedTuple):
    can_fork: bool = False
    # After a set-up: the further modules of libraries that it has imported, if a fork server could do that for it.
    late_imports: Sequence[str] = ()


class Fork(NamedTuple):
    """Comes with the new worker's socket and log. The reply is `Child`."""

    variables: dict[str, str]


class Reap(NamedTuple):
    pid: int


class Child(NamedTuple):
    pid: int
    status: int = 0


class SetUp(NamedTuple):
    """The reply is `Ready`."""

    params: dict[str, Any]
    heap_seed: int | None = None
    # The memory metric to trace from the set-up on, and for how long.
    trace: str | None = None
    trace_seconds: float = 0
    # The process whose children may attach a profiler.
    spy_of: int | None = None
    # Do nothing yet, and wait for `Try`.
    is_trial: bool = False
    # A module of the kit whose `Probe` is made before the set-up, and the order for it.
    probe: tuple[str, Any] | None = None


class Try(NamedTuple):
    """Run a suite's benchmark to its end. The reply is `Tried`."""


class Tried(NamedTuple):
    # Whether it asks to be called only once.
    once: bool


class ListBenchmarks(NamedTuple):
    """The reply is `Listed`."""


class Listed(NamedTuple):
    # For each file of a suite: whether each of its benchmarks measures memory, or else the fields of a `Raised`.
    benchmarks: dict[str, dict[str, bool]]
    errors: dict[str, Any]


class Call(NamedTuple):
    """Make one call from freshly seeded random numbers. The reply is `State`."""

    save_output_to: str | None
    start_at: float | None = None
    step_limit: Any = StepLimit()


class Describe(NamedTuple):
    """The reply is `State`."""


class State(NamedTuple):
    first_call: float
    # The type of the call's output, if that is an iterator.
    iterator: str | None
    peak: int
    unmapped: int
    gpu_peak: int | None
    device: str
    gpu: str | None
    # The share of a GPU that it has needed, and the share that is free.
    gpu_room: tuple[float, float] | None
    tf32: bool
    threads: int | None
    # Each watched module's version and file.
    imported: dict[str, tuple[str | None, str | None]]
    # The fields of each `Span` of a script.
    spans: list[Any]
    spans_cut_short: bool
    # The calls that a script has timed, and the time and the resident size of the leading imports.
    timed_calls: int
    import_seconds: float
    import_size: int | None
    # The fields of a `StepsSeen`.
    steps: Any = StepsSeen()
    # The files of the program's `repository` that have been imported.
    strays: Sequence[str] = ()
    # Whether the call was cut off. For a script: where it last read its clock, and the time per call since then.
    is_cut_off: bool = False
    open_span: tuple[str, float] | None = None


class Turn(NamedTuple):
    """Time `blocks` runs of `calls` calls each. The reply is `Timings`."""

    blocks: int = 1
    calls: int = 1
    core: int | None = None
    # A block ends early after this many seconds.
    limit: float | None = None
    # Whether to report the activity.
    probe: bool = False
    start_at: float | None = None

    @property
    def total(self) -> int:
        return self.blocks * self.calls


class Timings(NamedTuple):
    # Wall time and CUDA event time per call, for each block.
    seconds: list[float]
    events: list[float]
    calls: int
    # The most that the wait for the device added to a block.
    overlap: float
    # When the turn began and ended, on the machine's monotonic clock.
    span: tuple[float, float]
    activity: tuple[float, float, int, int] | None
    cpu: float
    switches: int
    resident: int | None
    gpu_allocated: int | None
    # The untimed set-up of each call.
    aside: float = 0


class Loop(NamedTuple):
    """Take turns with no gap between them, until there are enough or `limit` has passed. The reply is `Looped`."""

    turns: int
    blocks: int
    calls: int
    limit: float


class Looped(NamedTuple):
    # The fields of each turn's `Timings`.
    turns: list[Any]


class Repeat(NamedTuple):
    """Make a plain loop of `blocks` times `calls` calls, or as many as fit in `limit`. The reply is `Repeated`."""

    blocks: int
    calls: int
    limit: float | None
    # It also ends once the resident size has grown by this much.
    max_growth: int | None


class Repeated(NamedTuple):
    # The time per call in each block.
    seconds: list[float]
    calls: int
    # Each gauge of memory, read after every `calls_per_reading`.
    sizes: dict[str, list[int]]
    calls_per_reading: int


class WatchClock(NamedTuple):
    """Make one untimed call. The reply is `ClockUse`."""


class ClockUse(NamedTuple):
    watches: bool


class Profile(NamedTuple):
    """The reply is `Costs`."""

    tool: Tool
    calls: int
    limit: float
    # The ends of the one span of a script to profile.
    span: tuple[str, str] | None = None
    step_limit: Any = StepLimit()


class Costs(NamedTuple):
    """Each tool fills in what it can see."""

    seconds: float = 0
    stacks: Any = ()
    # The share of the time in which other Python threads were busy.
    threaded: float = 0
    calls: Any = ()
    builtins: Any = ()
    cut_short: bool = False
    operators: Any = ()
    backward: Any = ()
    operators_cut_short: bool = False
    # Each function's arguments at its first call, each operator's count and time by its arguments, and the
    # built-ins that belong to Python itself.
    arguments: Any = ()
    operator_calls: Any = ()
    standard_builtins: Any = ()
    # The top-level modules that are imported.
    modules: Any = ()
    # How many calls the tracer's counts are of.
    repeats: int = 1
    # What keeps more and more memory alive, as the fields of each `Holding`.
    holdings: Any = ()
    # What the set-up's probe has recorded.
    probed: Any = None


class Holding(NamedTuple):
    """Something that keeps more alive with every call. Places are a file and a line."""

    bytes_per_call: float
    # Its type, and the way to it from a variable. With no name, nothing that Python can see holds the memory.
    kind: str = ""
    name: str = ""
    # The type of most of what it keeps, and the nodes of autograd graphs that each call adds to that.
    kept: str = ""
    graph_nodes: float = 0
    grows_at: tuple[str, int] | None = None
    allocated_at: tuple[str, int] | None = None
    # The most entries that it can have.
    capacity: int | None = None


class Raised(NamedTuple):
    """The reply to any order, if the workload raised."""

    error: str
    text: str
    causes: list[str]
    missing_module: str | None
    in_library: bool
    traceback: str
    advice: str = ""


def misuse(cause: str, advice: str) -> TypeError:
    """Return the error for a workload that cannot be timed as it is written. `Raised` keeps its advice apart."""
    error = TypeError(cause)
    vars(error)["kit_advice"] = advice
    return error
