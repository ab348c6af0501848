"""A pair of whole scripts holds a pair for each of their regions."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

from kit.engine.judge.alerts import OWN_STATEMENT
from kit.engine.judge.metrics import FLOORS
from kit.model.comparison import SIDES, Which
from kit.worker.messages import BETWEEN_STEPS, STEADY_STEP, STEPS, Span, State

MAX_TURNS = 100
MAX_REGIONS = 40
# A statement under this share of its script, or any stretch under this time, is small beside the others.
MIN_SHARE, MIN_SECONDS = 0.02, 2e-5

# Each line of a side's own script, with its number in the step's. None if the two are the same.
LineNumbers = Mapping[int, int] | None


def spans_of(ranks: Sequence[State], numbers: LineNumbers = None) -> dict[str, Span]:
    """The slowest rank is the time."""
    spans: dict[str, Span] = {}
    for span in (Span(*fields) for rank in ranks for fields in rank.spans):
        if numbers is not None:
            span = span._replace(start=renumbered(span.start, numbers), end=renumbered(span.end, numbers))
        key = f"{span.start} > {span.end}"
        spans[key] = max(spans.get(key, span), span, key=lambda span: statistics.fmean(span.seconds))
    return spans


def renumbered(place: str, numbers: Mapping[int, int]) -> str:
    """Return one end of a span by another version's lines. A line that it lacks gets a negative number."""
    if not place[:1].isdigit():
        return place
    return " ".join(str(numbers.get(int(word), -int(word))) if word.isdigit() else word for word in place.split())


def paired(spans: dict[Which, dict[str, Span]]) -> dict[str, tuple[list[float], list[float]]]:
    """Set each pass against the same pass of the other side, since passes need not be alike."""
    passes = {}
    for key, old in spans["baseline"].items():
        if (new := spans["candidate"].get(key)) and _is_known(old) and _is_same_pass(old, new):
            count = min(len(old.seconds), len(new.seconds))
            passes[key] = _merged(old.seconds[:count]), _merged(new.seconds[:count])
    return passes


def why_missing(spans: dict[Which, dict[str, Span]], states: Sequence[State], scripts_differ: bool) -> str:
    """Say why some of a script's regions cannot be judged, or nothing."""
    if any(state.spans_cut_short for state in states):
        return "The script reads its clock too often to be followed to its end, so regions may be missing."
    in_both = paired(spans)
    alone = [span for side in spans.values() for key, span in side.items() if key not in in_both]
    if any(span.kind != "statements" or not scripts_differ for span in alone):
        return "The sides took different paths through the script, and what only one of them timed is left out."
    # Two commits' scripts may differ in a statement that takes no time.
    return OWN_STATEMENT if any(sum(span.seconds) >= FLOORS["s"] for span in alone) else ""


def _is_known(span: Span) -> bool:
    """Say whether the script that the report shows has its lines."""
    return span.kind == STEPS or "-" not in span.start + span.end


def _is_same_pass(old: Span, new: Span) -> bool:
    """A loop may run over what a library offers, which differs by release. A temporary path differs by run."""
    labels = old.labels if old.kind != STEPS else {}
    return all(value == new.labels.get(name) or "/" in str(value) for name, value in labels.items())


def _merged(seconds: list[float]) -> list[float]:
    size = math.ceil(len(seconds) / MAX_TURNS)
    return [float(f"{statistics.fmean(seconds[at : at + size]):.5g}") for at in range(0, len(seconds), size)]


def by_size(spans: dict[Which, dict[str, Span]], are_chosen: bool) -> tuple[list[Span], list[Span]]:
    """Return the spans that each get a verdict, and the smaller ones that could still regress by enough to count.

    `are_chosen` says that the script itself times them.
    """
    old, new = (spans[which] for which in SIDES)
    sizes = {key: max(sum(old[key].seconds), sum(new[key].seconds)) for key in paired(spans)}
    least = 0 if are_chosen else MIN_SHARE * sum(sizes.values())
    ranked = sorted(sizes, key=lambda key: -sizes[key])
    matter = (key for key in ranked if sizes[key] >= max(least, MIN_SECONDS * (old[key].kind != "statements")))
    large = set(itertools.islice(matter, MAX_REGIONS)) or set(ranked[:1])
    phases = {old[key].end: key for key in ranked if old[key].kind == STEPS}
    if BETWEEN_STEPS in phases and sizes[phases[BETWEEN_STEPS]] < MIN_SHARE * sizes.get(phases.get(STEADY_STEP, ""), 0):
        del phases[BETWEEN_STEPS]
    large |= set(phases.values())
    small = {key for key in ranked if sizes[key] >= FLOORS["s"]} - large
    return [span for key, span in old.items() if key in large], [span for key, span in old.items() if key in small]
