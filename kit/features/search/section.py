"""What a report says of a bisection: which package, since when, and what to pin."""

from pathlib import Path
from typing import Any

from kit.base.drawing import STYLES, Picture, draw_picture, ends
from kit.base.figures import METRIC_NAMES, clipped, listed, short_version, span, times
from kit.model.comparison import is_mostly_gone
from kit.model.findings import Bisection, Change, Narrowing
from kit.model.result import Result
from kit.model.section import Table
from kit.report.answers.deciding import Answers
from kit.report.plots import ratio_axis
from kit.report.rendering import render
from kit.report.view import SectionWriter, View

TEMPLATE = Path(__file__).with_name("section.html")


class SearchSection(SectionWriter):
    names = ("since",)

    def answers(self, answers: Answers) -> dict[str, str]:
        bisection = answers.result.bisect
        if bisection is None:
            return {}
        return {
            "Which package": which(bisection) if bisection.narrowing else "",
            "Since when": since(bisection, _is_untimed(answers.result)) if has_since(bisection) else "",
            "What to pin": pin(answers.scope),
        }

    def html(self, view: View, name: str) -> str:
        bisection = view.result.bisect
        if bisection is None:
            return ""
        return render(
            TEMPLATE,
            bisection=bisection,
            prose=view.prose,
            mixes=mixes(bisection.narrowing) if bisection.narrowing and bisection.narrowing.mixes else None,
            since=since(bisection, _is_untimed(view.result)) if has_since(bisection) else "",
            plot=_plot(bisection, view.margin) if bisection.points and not _is_untimed(view.result) else None,
            short_version=short_version,
        )


def has_since(bisection: Bisection) -> bool:
    """A package that was added, removed or rebuilt has no releases to search."""
    return not bisection.narrowing or bool(bisection.packages and (bisection.points or bisection.note))


def _is_untimed(result: Result) -> bool:
    return any(comparison.is_untimed for comparison in result.main)


def since(bisection: Bisection, is_untimed: bool = False) -> str:
    """A search that counted can only say where the work changed."""
    if bisection.first_bad is None or bisection.last_good is None:
        return bisection.note or "The search did not finish."
    good, bad = short_version(bisection.last_good), short_version(bisection.first_bad)
    noun = "commit" if len(bisection.first_bad) == 40 else "release"
    if is_untimed:
        first, what = (good, "no longer has") if bisection.fixed else (bad, "has")
        text = f"The first {noun} of {bisection.package} that {what} this work is {first}"
        text += f"; the one before it is {bad if bisection.fixed else good}."
        text += f" {listed(bisection.hidden)} in between had to be skipped." if bisection.hidden else ""
    elif bisection.hidden:
        hidden = listed([short_version(version) for version in bisection.hidden])
        first, last = (bad, good) if bisection.fixed else (good, bad)
        text = f"It {'was fixed' if bisection.fixed else 'began'} after {bisection.package} {first} and by {last}; "
        text += f"{hidden} in between had to be skipped."
    elif bisection.fixed:
        text = f"It was fixed in {bisection.package} {good}; the last bad {noun} is {bad}."
    else:
        text = f"The first bad {noun} of {bisection.package} is {bad}; the last good one is {good}."
    if bisection.confirmed and (bisection.share or 0) > 1.5:
        text += f" That change is larger than the one between the ends, as {good} was faster than the good end."
    elif bisection.confirmed and bisection.share is not None:
        share = "the whole" if bisection.share > 0.95 else f"{bisection.share:.0%} of the"
        subject = "That stretch" if bisection.hidden else f"That one {noun}"
        text += f" {subject} accounts for {share} {'gain' if bisection.fixed else 'regression'}."
    where = f"That is the search of {bisection.cell}; each cell's own report has its search." if bisection.cell else ""
    return " ".join(filter(None, [text, bisection.note, where]))


def _described(change: Change) -> str:
    if not (change.was and change.now):
        return f"{change.name} ({'removed' if change.was else f'{change.now} added'})"
    if change.was == change.now:
        return f"{change.name} (another build of {change.now})"
    return f"{change.name} ({change.was} → {change.now})"


def which(bisection: Bisection) -> str:
    narrowing = bisection.narrowing
    if narrowing is None or not bisection.packages:
        return bisection.note or "The search did not finish."
    changes = {change.name: _described(change) for change in narrowing.changes}
    causes = [changes[name] for name in bisection.packages if name not in narrowing.forced]
    text = listed(causes, 6) + (", together" if causes[1:] else "")
    if narrowing.forced:
        text += f", which cannot change without {listed([changes[name] for name in narrowing.forced], 6)}"
    if len(changes) > len(bisection.packages):
        text += f", of the {len(changes)} packages that differ"
    mix = next(mix for mix in narrowing.mixes if set(mix.packages) == set(bisection.packages))
    if mix.ratio and narrowing.whole.ratio:
        these = "these changes" if bisection.packages[1:] else "this change"
        text += f". {narrowing.good} with only {these} measured {times(mix.ratio)}"
        text += f", and {narrowing.bad} {times(narrowing.whole.ratio)}"
    return f"{text}. {narrowing.note}".strip()


def pin(result: Result) -> str:
    narrowing = result.bisect.narrowing if result.bisect else None
    if narrowing is None or narrowing.pin is None:
        return ""
    pin, metric = narrowing.pin, METRIC_NAMES[result.main[0].metric]
    words = listed(pin.requirements, 8)
    share = "most" if is_mostly_gone(pin.ratio, narrowing.whole.ratio) else "part"
    lead = {
        "fixed": f"Pin {words}.",
        "partly fixed": f"Pin {words}, which removes {share} of it.",
        "not fixed": f"Pinning {words} does not help.",
    }.get(pin.status, f"Pinning {words} was not shown to remove all of it.")
    figure = f"{narrowing.bad} then has {times(pin.ratio)} the {metric} of {narrowing.good} ({span(pin)})."
    caution = " Another package there asks for a different release, so that one must go back too." * pin.conflicts
    return f"{lead} {figure}{caution}"


def mixes(narrowing: Narrowing) -> Table:
    answers = {"bad": "yes", "good": "no", "skipped": "passed over"}
    rows = [
        [
            listed(mix.packages, 12) + (f"\n{clipped(mix.reason, 300)}" if mix.reason else ""),
            answers[mix.status] + ("" if mix.certain else ", by its estimate"),
            times(mix.ratio),
            span(mix),
        ]
        for mix in narrowing.mixes
    ]
    taken = f"Taken from {narrowing.bad}"
    return Table(columns={taken: "text", "Regresses": "text", "Ratio": "figure", "Interval": "figure"}, rows=rows)


def _plot(bisection: Bisection, margin: float) -> Picture:
    def draw(axes: Any, narrow: bool) -> None:
        points = bisection.points[::-1] if bisection.fixed else bisection.points
        ratio_axis(axes, "y", [end for point in points if point.ratio for end in ends(point)], margin, 6)
        for place, point in enumerate(points):
            colour, marker = STYLES[{"good": "unchanged", "bad": "regressed", "skipped": "failed"}[point.status]]
            height = point.ratio or (axes.get_ylim()[1] if point.status == "bad" else 1)
            axes.vlines(place, point.low or height, point.high or height, color=colour, linewidth=2)
            face = colour if point.certain else "white"
            axes.plot(place, height, marker=marker, color=colour, markerfacecolor=face, markersize=7, clip_on=False)
        labels = [short_version(point.version) for point in points]
        slant = narrow or sum(map(len, labels)) > 70
        axes.set_xticks(range(len(points)), labels, rotation=45 * slant, ha="right" if slant else "center")
        axes.set_ylabel("ratio (good end = 1×)")

    return draw_picture(draw, (2.8, 3.0), "Every point that the search measured")
