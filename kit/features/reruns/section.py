"""The earlier result beside the new one."""

from kit.base.figures import MARKS, METRIC_NAMES, NOTHING, amount, count, listed, short_version
from kit.model.comparison import Comparison, Metric
from kit.model.result import EarlierRow, Machine, Result
from kit.model.section import Columns, Section, Table
from kit.report.answers.deciding import Answers
from kit.report.answers.states import state
from kit.report.rows import ratio_cells
from kit.report.view import MAX_ROWS, SectionWriter

_DECIDED = {"regressed", "improved", "unchanged"}
_COLUMNS: Columns = {
    "Comparison": "text",
    "Run": "label",
    "Verdict": "label",
    "Ratio": "figure",
    "Interval": "figure",
    "Before": "figure",
    "After": "figure",
    "Outputs": "label",
}


class RerunSection(SectionWriter):
    names = ("rerun",)

    def answers(self, answers: Answers) -> dict[str, str]:
        return {"Did it repeat": _did_it_repeat(answers.result)} if answers.result.earlier else {}

    about_sweep = answers

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        result = answers.result
        if (earlier := result.earlier) is None:
            return {}
        rows = []
        for old, new in _paired(result)[: MAX_ROWS // 2]:
            rows.append([old.name, "earlier", *_cells(old.state, old.metric, old.figures, old.outputs)])
            if new:
                rows.append([old.name, "now", *_cells(state(new), new.metric, new.deciding, new.outputs)])
        remarks = [f"Earlier: {_where(earlier.started, earlier.machine)}"]
        remarks.append(f"Now: {_where(result.started, result.machine)}")
        remarks += [f"This run had {listed(earlier.differences, 100)}."] if earlier.differences else []
        text = "Compare the ratios. The figures beside them depend on the machine."
        table = Table(columns=_COLUMNS, rows=rows)
        return {"rerun": [Section(title="The earlier run and this one", text=text, table=table, remarks=remarks)]}


def _paired(result: Result) -> list[tuple[EarlierRow, Comparison | None]]:
    now = {comparison.key: comparison for comparison in result.main}
    return [(old, now.get(old.key or "")) for old in (result.earlier.rows if result.earlier else ())]


def _cells(verdict: str, metric: str, figures: Metric, outputs: str) -> list[str]:
    about = "" if metric == "time" else f"\n{METRIC_NAMES.get(metric, metric)}"
    amounts = [amount(value, figures.unit) for value in (figures.baseline, figures.candidate)]
    return [f"{MARKS.get(verdict, '')} {verdict}{about}".strip(), *ratio_cells(figures), *amounts, outputs]


def _where(started: str, machine: Machine) -> str:
    return f"{started[:10]}, on {', '.join([machine.cpu, count(machine.cores, 'core'), *machine.gpus[:1]])}."


def _in_words(verdict: str, metric: str, figures: Metric) -> str:
    what = METRIC_NAMES.get(metric, metric)
    shown = ", ".join(cell for cell in ratio_cells(figures) if cell != NOTHING)
    return f"{verdict} ({what} {shown})" if shown else verdict


def _did_it_repeat(result: Result) -> str:
    """A run without a verdict neither confirms nor contradicts the other."""
    assert result.earlier
    pairs = _paired(result)
    decided = [(old, new) for old, new in pairs if new and {old.state, state(new)} <= _DECIDED]
    differing = [old for old, new in decided if old.state != state(new) or old.metric != new.metric]
    undecided = len(pairs) - len(decided)
    word = "No." if differing else "Cannot tell." if undecided or not pairs else "Yes."
    if len(pairs) == 1 and (new := pairs[0][1]):
        old = pairs[0][0]
        was, now = _in_words(old.state, old.metric, old.figures), _in_words(state(new), new.metric, new.deciding)
        sentences = [f"{word} Earlier: {was}. Now: {now}."]
    else:
        word = "Partly." if len(differing) < len(decided) and (differing or undecided) else word
        sentences = [word]
        sentences += [f"The verdict is the same in {len(decided) - len(differing)} of {len(pairs)}."] if decided else []
        sentences += [f"It differs for {listed([old.name for old in differing])}."] if differing else []
        sentences += [f"In {undecided} of {len(pairs)}, one of the runs has no verdict."] if undecided else []
    if first_bad := result.earlier.first_bad:
        found = short_version(result.bisect.first_bad or "") if result.bisect else ""
        sentences.append(f"The earlier search {'also ' * (found == first_bad)}ended at {first_bad}.")
    if result.earlier.differences:
        sentences.append(f"This run had {listed(result.earlier.differences)}.")
    return " ".join(sentences)
