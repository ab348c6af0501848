"""A result with its answers in words, arranged for the terminal, the comment and the page."""

import copy
import functools
import math
from collections.abc import Sequence

from kit.base.drawing import Picture
from kit.base.figures import METRIC_NAMES, listed
from kit.model.comparison import SIDES, Comparison, Which
from kit.model.result import Result
from kit.model.section import Plot, Section, Table
from kit.model.workload import Workload
from kit.report import forest, heat, plots, standalone
from kit.report.answers import fixes
from kit.report.answers.actions import FOR_EVERY_READER
from kit.report.answers.deciding import Answers, decide
from kit.report.answers.states import state
from kit.report.prose import Prose
from kit.report.rows import Row
from kit.report.wording import advice, environment, questions, regions
from kit.report.wording.audience import Audience
from kit.report.wording.headline import busy, headline
from kit.report.wording.naming import row_names, side_name, value_text, varying
from kit.report.wording.trust import trust
from kit.report.wording.warnings import warnings
from kit.timing.timeline import is_worth_plotting, plot_timelines

MAX_PLOTTED = 24
MAX_DETAILED = 12
MAX_NOTES = 12
MAX_FILES = 12
MAX_ROWS = 10_000


class SectionWriter:
    """What a feature adds to a report. It reads only the stored result, so any report can be rendered again."""

    # Its sections, in their order, as `notebook.show` names them, and the files that it may write beside the report.
    names: tuple[str, ...] = ()
    file_names: tuple[str, ...] = ()

    def answers(self, answers: Answers) -> dict[str, str]:
        """Return its sentences for the first screen, by question. A sweep has none."""
        return {}

    def about_sweep(self, answers: Answers) -> dict[str, str]:
        """Return its sentences for a sweep's first screen, by question."""
        return {}

    def sections(self, answers: Answers) -> dict[str, list[Section]]:
        """Return sections as plain data. One that has the name of a standard section stands before that."""
        return {}

    def html(self, view: "View", name: str) -> str:
        """Return one of its sections that needs a template of its own."""
        return ""

    def comment(self, view: "View", room: int) -> str:
        """Return Markdown for the ticket's comment, in at most `room` characters."""
        return ""

    def files(self, answers: Answers) -> dict[str, str]:
        return {}

    def unpublished_files(self, result: Result) -> dict[str, str]:
        """Return files for the user alone, from the whole result. They lie beside the report, and are not in it."""
        return {}


class View:
    def __init__(self, result: Result, writers: Sequence[SectionWriter]) -> None:
        self.result = result
        self.writers = writers
        self.is_sweep = result.is_sweep
        self.has_order = any(step.settings.sweep for step in result.plan.steps)
        self.answers = decide(result)
        self.focus = self.answers.focus
        written = {name: own for writer in writers for name, own in writer.sections(self.answers).items()}
        self.sections = written | result.sections
        every = [section for sections in self.sections.values() for section in sections]
        # A section's own headline stands in for the verdict.
        self.lead = next((section for section in every if section.headline), None)
        self._own_advice = [section.advice for section in every if section.advice]
        self.prose = Prose(result)
        self._word(Audience.REPORTER)
        # The ticket comment, which only a whole page has.
        self.comment = ""
        self.margin = self.focus.margin if self.focus else 0.05

    def for_maintainer(self) -> "View":
        """Return what goes on a ticket: the same findings, without the advice to whoever ran it."""
        view = copy.copy(self)
        view._word(Audience.MAINTAINER)
        return view

    def _word(self, audience: Audience) -> None:
        result, answers = self.result, self.answers
        self.audience, self.gives_advice = audience, audience is Audience.REPORTER
        self.headline = f"{self.lead.headline} {busy(result)}".strip() if self.lead else headline(answers, audience)
        self.warnings = warnings(answers, audience)
        self.run_notes = [audience.told(note) for note in result.notes]
        notes = list(dict.fromkeys([*self.run_notes, *map(audience.told, result.plan.notes)]))
        self.notes, self.more_notes = notes[:MAX_NOTES], notes[MAX_NOTES:MAX_ROWS]
        if self.more_notes:
            self.notes.append(f"{len(notes) - MAX_NOTES:,} more notes are in the report.")
        steps = [step for step in answers.advice if self.gives_advice or step.action in FOR_EVERY_READER]
        closing = {
            "Trust": trust(result, self.focus, len(self.warnings)) if self.focus else "",
            "What to do": " ".join(self._own_advice or [advice.sentence(result, step) for step in steps]),
        }
        self.questions = self._questions() + [(question, text) for question, text in closing.items() if text]

    def _questions(self) -> list[tuple[str, str]]:
        if self.is_sweep:
            own = [answer for writer in self.writers for answer in writer.about_sweep(self.answers).items()]
            return [answer for answer in (*own, ("Across cases", questions.across_cases(self.result))) if answer[1]]
        if self.focus is None:
            return []
        sentences = dict.fromkeys(questions.QUESTIONS, "")
        sentences |= questions.about_focus(self.answers, self.focus, self.audience)
        for writer in self.writers:
            for question, sentence in writer.answers(self.answers).items():
                sentences[question] = f"{sentences.get(question, '')} {sentence}".strip()
        return [(question, sentence) for question, sentence in sentences.items() if sentence]

    def subject(self) -> str:
        """Return the plan's title, or else say what was measured."""
        workloads = self.workloads()
        return self.result.plan.title or (workloads[0].summary() if len(workloads) == 1 else "")

    def rows(self, role: str = "main") -> list[Row]:
        comparisons = self.result.having(role)
        statuses = [self.answers.fix_statuses.get(id(comparison), "") for comparison in comparisons]
        shown = [
            fixes.by_mended_figure(comparison) if status == "fixed" else comparison
            for comparison, status in zip(comparisons, statuses, strict=True)
        ]
        return list(map(Row, row_names(self.result, shown), shown, statuses))

    @functools.cached_property
    def keeps_order(self) -> bool:
        """Say whether the cases are the values of a parameter, such as sizes."""
        cases = [comparison.case for comparison in self.result.main if comparison.step >= 0]
        values = [case.get(key) for key in varying(cases) for case in cases]
        return self.has_order or (bool(values) and all(type(value) in (int, float) for value in values))

    @functools.cached_property
    def main(self) -> list[Row]:
        """A sweep puts its real changes first, largest at the top, unless it runs over the values of a parameter."""
        rows = self.rows()
        if self.is_sweep and not self.keeps_order:
            order = ("regressed", "improved", "failed", "seems faster", "seems smaller", "inconclusive", "unchanged")
            rank = {word: place for place, word in enumerate(order)}
            rows.sort(key=lambda row: (rank.get(row.state, len(order)), -abs(math.log(row.metric.ratio or 1))))
        return rows[:MAX_ROWS]

    @functools.cached_property
    def plotted(self) -> list[Row]:
        rows = self.main
        if (self.is_sweep and not self.keeps_order) or len(rows) > MAX_PLOTTED:
            rows = [row for row in rows if row.state in ("regressed", "improved")] or rows[:12]
            rows = [row for row in rows if row.metric.ratio]
        return rows[:MAX_PLOTTED]

    def plot(self, rows: list[Row]) -> Picture | None:
        rows = [row for row in rows if row.comparison.metric != "growth"]
        if not any(row.metric.ratio for row in rows):
            return None
        metrics = {METRIC_NAMES[row.comparison.metric] for row in rows}
        what = metrics.pop() if len(metrics) == 1 else "each metric"
        return forest.ratios(rows, self.margin, what)

    def script(self) -> str:
        """Return `repro.py`, if the sides were installed."""
        step = self.result.step_of(self.focus) if self.focus and self.focus.environments else None
        return standalone.script(self.result, self.focus, step) if step and self.focus else ""

    def timeline_plot(self) -> Picture | None:
        if self.focus is None:
            return None
        named = {self.side(self.focus, which): self.focus.timelines.get(which, []) for which in SIDES}
        return plot_timelines(named) if all(named.values()) and is_worth_plotting(named) else None

    def section_plot(self, plot: Plot | None) -> Picture | None:
        return plots.of_section(plot, self.margin) if plot else None

    def heat_maps(self) -> list[heat.HeatMap]:
        return heat.heat_maps(self.result.main) if self.is_sweep and not self.has_order else []

    def side(self, comparison: Comparison, which: Which) -> str:
        return side_name(self.result, comparison, which)

    def failed(self) -> list[Row]:
        roles = dict.fromkeys(["main", *(c.role for c in self.result.comparisons if c.role != "probe")])
        rows = [row for role in roles for row in self.rows(role) if row.comparison.failure]
        return [row for row in rows if row.state != "unsupported" or not self.is_sweep][:30]

    def detailed(self) -> list[Row]:
        """A script's regions share its outputs, and have no metric but their time."""
        rows = [row for row in self.main if row.metric.ratio and not self.is_sweep]
        return [row for row in rows if not row.comparison.region or self._is_in_focus(row)][:MAX_DETAILED]

    def _is_in_focus(self, row: Row) -> bool:
        return self.focus is not None and row.comparison.case == self.focus.case

    @property
    def row_heading(self) -> str:
        has_regions = len({repr(comparison.case) for comparison in self.result.main if comparison.region}) > 1
        return "Case" if self.is_sweep else "Region" if has_regions else "Candidate"

    def regions_beside(self) -> Table | None:
        return regions.table(self.result, self.focus) if self.focus and self.focus.regions else None

    def workloads(self) -> list[Workload]:
        return list({step.workload.source: step.workload for step in self.result.plan.steps}.values())[:4]

    def parameters(self) -> str:
        """Return the arguments that all the main comparisons share."""
        cases = [c.case for c in self.result.main if c.step >= 0 and not c.region]
        shared = {k: v for k, v in (cases[0] if cases else {}).items() if all(case.get(k) == v for case in cases)}
        return ", ".join(f"{key}={value_text(value)!s:.200}" for key, value in shared.items() if value != "")

    def differences(self) -> tuple[list[str], list[tuple[str, list[str]]]]:
        return environment.differences(self.result)

    def left_out(self) -> Table | None:
        return environment.left_out(self.result)

    def facts(self) -> list[tuple[str, str]]:
        return environment.facts(self.result, self.focus)

    def local_files(self) -> list[str]:
        """Return the user's files whose text is in the report."""
        workloads = [step.workload for step in self.result.plan.steps]
        names = (
            name
            for workload in workloads
            for name in (workload.name, *workload.carried())
            if name not in workload.runners
        )
        return list(dict.fromkeys(names))

    def privacy(self) -> str:
        """Say what the report carries, what it only names, and how to attach that."""
        carried, hidden = self.local_files(), self.result.hidden
        left = sorted({path for step in self.result.plan.steps for path in step.workload.not_attached().values()})
        sentences = [f"Hidden as secrets: {listed(hidden, MAX_FILES)}."] if hidden else []
        sentences += [f"The report carries the text of {listed(carried, MAX_FILES)}."] if carried else []
        sentences += [f"It leaves out {listed(left, MAX_FILES)}, which the workload imports."] if left else []
        if left and self.gives_advice:
            attached = [path for step in self.result.plan.steps for path in step.settings.attach]
            how = self.result.plan.front.format_option("attach", [*dict.fromkeys(attached), *left[:3]])
            sentences.append(
                f"To publish {'them' if left[1:] else 'it'}, check for secrets and run again with {how}"
                f"{' and so on, or attach their folder' if left[3:] else ''}."
            )
        if quoted := sorted({name for c in self.result.main if c.proof for name in c.proof.withheld}):
            sentences.append(
                f"fix.patch quotes {listed(quoted, MAX_FILES)}, so it lies beside the report and is not in it."
            )
        return " ".join(sentences)

    def uv_lines(self) -> list[str]:
        step = self.result.step_of(self.focus) if self.focus and self.focus.environments else None
        return [standalone.uv_line(self.result, self.focus, step, w) for w in SIDES] if step and self.focus else []


def matching(result: Result, words: str) -> Result:
    """Keep the main comparisons whose case, sides or verdict have all these words."""

    def text(comparison: Comparison) -> str:
        parts = [*comparison.case.values(), comparison.candidate, comparison.metric, state(comparison)]
        return " ".join(map(value_text, parts)).lower()

    wanted = words.lower().split()
    kept = [
        comparison
        for comparison in result.comparisons
        if comparison.role != "main" or all(word in text(comparison) for word in wanted)
    ]
    return result.model_copy(update={"comparisons": kept})
