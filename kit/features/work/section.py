"""What a report says of counted work. A count shows what changed, and never how much slower that is."""

from kit.base.figures import METRIC_NAMES, listed, times
from kit.features.work import wording
from kit.model.comparison import Comparison
from kit.model.findings import HeldMemory, Work
from kit.model.result import Result
from kit.model.section import Columns, Section, Table
from kit.model.settings import MEMORY_METRICS
from kit.report.answers.deciding import Answers
from kit.report.view import SectionWriter
from kit.report.wording.headline import before_and_after
from kit.report.wording.naming import row_names, shortened, side_name

_TOTALS = {"FLOPs": "FLOPs", "bytes": "Bytes read and written", "waits": "Waits for the GPU"}
_TOTALS |= {"copies": "Copies between devices"}


class WorkSection(SectionWriter):
    names = ("work",)

    def answers(self, answers: Answers) -> dict[str, str]:
        comparison = _explained(answers)
        if comparison is None or comparison.work is None:
            return {}
        work = comparison.work
        if comparison.method != "counted":
            # This is told before the profile and the proof are, and must not read as their answer.
            return {"Why": f"From counting the operators: {wording.what_changed(work, most=1)}" if work.lead else ""}
        holder = _leading_holder(comparison)
        sentences = [
            wording.held(holder) if holder else "",
            wording.what_changed(work, most=2, first=holder.function if holder else None),
            wording.changed_code(work, holder or work.lead),
        ]
        why = " ".join(filter(None, sentences))
        if not comparison.is_untimed:
            return {"Why": why}
        return {"How large": _how_large(comparison, work), "Why": why, "What stood in": " ".join(work.stand_ins)}

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        comparison = _explained(answers)
        if comparison is None or comparison.work is None:
            return {}
        own = {"work": list(filter(None, [_changes(comparison.work), _totals(answers.result, comparison)]))}
        return own | ({"verdict": [_verdict(answers, comparison)]} if comparison.is_untimed else {})


def _explained(answers: Answers) -> Comparison | None:
    """After a search that is the comparison of the two neighbours."""
    recorded = [comparison for comparison in answers.scope.main if comparison.work]
    if answers.result.bisect and recorded:
        return recorded[-1]
    return answers.focus if answers.focus and answers.focus.work else next(iter(recorded), None)


def _leading_holder(comparison: Comparison) -> HeldMemory | None:
    """Added memory comes before added work if it has regressed, or if memory is what was asked about."""
    is_about_memory = comparison.metric in MEMORY_METRICS
    return next(iter(comparison.work.memory), None) if comparison.work and is_about_memory else None


def _leading_place(comparison: Comparison) -> str:
    place = _leading_holder(comparison) or (comparison.work.lead if comparison.work else None)
    return "" if place is None else place.file if place.function == "<module>" else place.function


def _state(comparison: Comparison) -> str:
    work = comparison.work
    if work is None:
        return "failed" if comparison.failure else "not counted"
    if work.lead or _leading_holder(comparison):
        return "work changed"
    if not work.is_steady:
        return "work varies"
    return "same work" if work.is_same else "small changes" if work.changes else "less work"


def _verdict(answers: Answers, comparison: Comparison) -> Section:
    result, main = answers.result, answers.result.main
    rows = [
        [name, _state(one), _leading_place(one), *_peaks(one)]
        for name, one in zip(row_names(result, main, names_leads=False), main, strict=True)
    ]
    columns: Columns = {"Candidate": "text", "Counted": "label", "Where": "text"}
    columns |= {"Peak tensor memory": "figure", "Memory ratio": "figure"}
    headline = f"{_headline(result, comparison)} Nothing was timed: this ran on a simulated GPU."
    return Section(headline=headline, table=Table(columns=columns, rows=rows), advice=_advice(result))


def _peaks(comparison: Comparison) -> list[str]:
    peaks = comparison.metrics.get("tensor_memory")
    return [before_and_after(peaks), times(peaks.ratio)] if peaks and peaks.ratio else ["", ""]


def _headline(result: Result, comparison: Comparison) -> str:
    old, new = (side_name(result, comparison, which) for which in ("baseline", "candidate"))
    both = f"{old} to {shortened([old, new])[1]}"
    here = f", in {place}" if (place := _leading_place(comparison)) else ""
    sentences = [
        {
            "work changed": f"The work changed from {both}{here}.",
            "work varies": f"The work of {old} varies from run to run, so it cannot be compared whole with {new}.",
            "same work": f"The same work was recorded on {old} and {new}.",
            "small changes": f"The work changed only a little from {both}.",
            "less work": f"No work was added from {both}, and some is gone.",
        }[_state(comparison)]
    ]
    if (peaks := comparison.metrics["tensor_memory"]).verdict == "regressed":
        sentences.append(f"Its peak tensor memory regressed, to {times(peaks.ratio)}.")
    names = zip(row_names(result, result.main, names_leads=False), result.main, strict=True)
    same = [name for name, other in names if other is not comparison and _state(other) == "same work"]
    if same and not result.bisect:
        sentences.append(f"On {listed(shortened(same))}, the work is the same as on {shortened([new, old])[1]}.")
    return " ".join(sentences)


def _how_large(comparison: Comparison, work: Work) -> str:
    operators = " → ".join(f"{number:,}" for number in work.totals["operators"])
    peaks = comparison.metrics["tensor_memory"]
    memory = f", and peak tensor memory {before_and_after(peaks)}" * (comparison.metric != "tensor_memory")
    return f"The {METRIC_NAMES[comparison.main_metric]} is unknown. The number of operators went {operators}{memory}."


def _advice(result: Result) -> str:
    """Say how to time it, which only a real GPU can."""
    front, command = result.plan.front, result.plan.command
    for spelling in ("--device simulated", "device='simulated'"):
        command = command.replace(spelling, spelling.replace("simulated", "cuda"))
    if front.kind in ("command", "python") and command:
        weights = " and the real weights" * any(step.settings.replace for step in result.plan.steps)
        return f"To time it, run this on a machine with a GPU{weights}: `{command}`"
    return f"To time it, run it again on a machine with a GPU, with {front.format_option('device', 'cuda')}."


def _changes(work: Work) -> Section | None:
    rows = [
        [
            f"{change.function or 'Unknown'}\n{change.file}:{change.line}"
            + (f", called from {' ← '.join(change.callers)}" if change.callers else ""),
            change.kind + (", minor" if change.is_minor else ""),
            f"Now {wording.action(change)}",
        ]
        for change in work.changes
    ]
    remarks = ["Work that only moved to another function is left out, and so is the building of models."]
    remarks += ["Two runs of the baseline differed, so the operators that varied are left out."] * (not work.is_steady)
    remarks += map(wording.held, work.memory)
    remarks += ["Other functions may hold less, so these need not add up to the rise."] * (len(work.memory) > 1)
    table = Table(columns={"Function": "text", "Kind": "text", "Change": "text"}, rows=rows)
    call = "the first call" if work.is_first_call else "one call"
    return Section(title=f"The work that is new, in {call}", table=table, remarks=remarks) if rows else None


def _totals(result: Result, comparison: Comparison) -> Section:
    assert comparison.work is not None
    rows = [
        [_TOTALS.get(name, name.capitalize()), *(wording.total(name, value) for value in values)]
        for name, values in comparison.work.totals.items()
        if any(values)
    ]
    columns: Columns = {"Counted": "text"}
    columns |= dict.fromkeys((side_name(result, comparison, which) for which in ("baseline", "candidate")), "figure")
    remark = "Counts are not times: fewer operators can take longer."
    return Section(title="All the work", table=Table(columns=columns, rows=rows), remarks=[remark])
