"""A result, arranged for the templates."""

import functools
import math
from dataclasses import dataclass

from kit.base.figures import METRIC_NAMES, count, listed
from kit.model.comparison import SIDES, Comparison, Metric, Which
from kit.model.findings import Explanation
from kit.model.result import Environment, Machine, Result
from kit.model.section import Plot, Table
from kit.model.workload import Workload
from kit.report import answers, forest, heat, outlook, packages, plots, regions, repro, studies
from kit.report.drawing import Picture
from kit.report.measurements import has_a_story
from kit.report.naming import row_names, side_name, value_text
from kit.report.next_steps import what_to_do

MAX_PLOTTED = 24
MAX_DETAILED = 12
MAX_NOTES = 12
MAX_NAMED = 20
MAX_FILES = 12
MAX_ROWS = 10_000
METHODS = {
    "forked": "forked workers taking short turns in random order",
    "fresh": "fresh processes taking turns in random order",
    "apart": "forked workers, one side after the other",
    "solo": "fresh processes, one side after the other",
}


@dataclass(frozen=True)
class Row:
    name: str
    comparison: Comparison
    fix: str = ""

    @property
    def state(self) -> str:
        return answers.state(self.comparison)

    @property
    def metric(self) -> Metric:
        return self.comparison.deciding


class View:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.is_sweep = result.is_sweep
        self.focus = answers.focus(result)
        self.sections = studies.sections(result)
        every = [section for sections in self.sections.values() for section in sections]
        # A study's own headline stands in for the verdict.
        self.lead = next((section for section in every if section.headline), None)
        self.headline = (
            f"{self.lead.headline} {answers.busy(result)}".strip() if self.lead else answers.headline(result)
        )
        advice = " ".join(each.advice for each in every if each.advice) or what_to_do(result, self.focus)
        self.answers = answers.answers(result) + ([("What to do", advice)] if advice else [])
        self.warnings = answers.warnings(result)
        notes = list(dict.fromkeys(result.notes + result.plan.notes))
        self.notes, self.more_notes = notes[:MAX_NOTES], notes[MAX_NOTES:MAX_ROWS]
        if self.more_notes:
            self.notes.append(f"{len(notes) - MAX_NOTES:,} more notes are in the report.")
        # The ticket comment, which only a whole page has.
        self.comment = ""
        self.margin = self.focus.margin if self.focus else 0.05

    def rows(self, role: str = "main") -> list[Row]:
        comparisons = self.result.having(role)
        named = zip(row_names(self.result, comparisons), comparisons, strict=True)
        return [Row(name, each, outlook.fix_status(self.result, each)) for name, each in named]

    @functools.cached_property
    def main(self) -> list[Row]:
        """A sweep puts its real changes first, largest at the top."""
        rows = self.rows()
        if self.is_sweep:
            rank = {"regressed": 0, "improved": 1, "failed": 2, "inconclusive": 3, "unchanged": 4}
            rows.sort(key=lambda row: (rank.get(row.state, 5), -abs(math.log(row.metric.ratio or 1))))
        return rows[:MAX_ROWS]

    @functools.cached_property
    def plotted(self) -> list[Row]:
        rows = self.main
        if self.is_sweep or len(rows) > MAX_PLOTTED:
            rows = [row for row in rows if row.state in ("regressed", "improved")] or rows[:12]
            rows = [row for row in rows if row.metric.ratio]
        return rows[:MAX_PLOTTED]

    def plot(self, rows: list[Row]) -> Picture | None:
        if not any(row.metric.ratio for row in rows):
            return None
        metrics = {METRIC_NAMES[row.comparison.metric] for row in rows}
        what = metrics.pop() if len(metrics) == 1 else "each metric"
        return forest.ratios([row.name for row in rows], [row.metric for row in rows], self.margin, what)

    def search_plot(self) -> Picture | None:
        found = self.result.bisect
        return plots.search(found, self.margin) if found and found.points else None

    def timeline_plot(self) -> Picture | None:
        if self.focus is None:
            return None
        named = {self.side(self.focus, which): self.focus.timelines.get(which, []) for which in SIDES}
        return plots.timelines(named) if all(named.values()) and has_a_story(named) else None

    def study_plot(self, plot: Plot | None) -> Picture | None:
        return plots.of_study(plot, self.margin) if plot else None

    def heat_maps(self) -> list[heat.HeatMap]:
        return heat.heat_maps(self.result.main) if self.is_sweep else []

    def side(self, comparison: Comparison, which: Which) -> str:
        return side_name(self.result, comparison, which)

    def explained(self) -> list[Row]:
        return [row for row in self.main if row.comparison.explanation][:MAX_DETAILED]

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
        has_regions = len({repr(each.case) for each in self.result.main if each.region}) > 1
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
        """Return the sides, and each package's version on each, for the packages that are not the same on all."""
        sides: dict[str, Environment] = {}
        for comparison in self.result.main:
            for which, key in comparison.environments.items():
                if len(sides) < 8:
                    sides.setdefault(self.side(comparison, which), self.result.environments[key])
        tables = [{"Python": side.python, **side.packages} for side in sides.values()]
        names = dict.fromkeys(name for table in tables for name in table)
        rows = [(name, [table.get(name, "–") for table in tables]) for name in names]
        return list(sides), [(name, versions) for name, versions in rows if len(set(versions)) > 1]

    def left_out(self) -> Table | None:
        return packages.left_out(self.result)

    def mixes(self) -> Table | None:
        narrowing = self.result.bisect.narrowing if self.result.bisect else None
        return packages.mixes(narrowing) if narrowing and narrowing.mixes else None

    def facts(self) -> list[tuple[str, str]]:
        """Return the environment block that maintainers ask for."""
        result = self.result
        machines = {cell.machine.identity: cell.machine for cell in result.cells if cell.machine}
        found = [fact for each in list(machines.values())[:5] or [result.machine] for fact in machine_facts(each)]
        if (comparison := self.focus) and comparison.pairs:
            for which in SIDES:
                side = result.environments[comparison.environments[which]]
                names = [name for name in side.packages if name in (*side.named, *side.shared, "torch", "numpy")]
                lent = set(side.borrowed) & set(side.shared + side.named)
                words = [f"{n} {side.packages[n]}" + (" (the host’s build)" if n in lent else "") for n in names]
                words += [f"{name} at commit {commit}" for name, commit in side.commits.items()]
                words[MAX_NAMED:] = [f"and {len(words) - MAX_NAMED} more"] if words[MAX_NAMED:] else []
                words += [f"the rest as in {side.file}"] if side.file else []
                found.append((which.capitalize(), ", ".join([f"Python {side.python}", *words])))
            how = f"{comparison.device.upper()}, {count(comparison.ranks, 'rank')}"
            threads = comparison.pairs[-1].candidate.threads
            found.append(("Ran on", f"{how}, {count(threads, 'thread')}" if threads else how))
            methods = dict.fromkeys(_method(each) for each in result.main if each.method)
            found.append(("Method", f"{'; '.join(methods)}; margin {100 * comparison.margin:g}%"))
        return [*found, ("Kit", f"perf-repro-kit {result.kit_version}, {result.started[:10]}")]

    def local_files(self) -> list[str]:
        """Return the user's files whose text is in the report."""
        workloads = [step.workload for step in self.result.plan.steps]
        names = (name for each in workloads for name in (each.name, *each.carried()) if name not in each.runners)
        return list(dict.fromkeys(names))

    def privacy(self) -> str:
        """Say what the report carries, what it only names, and how to attach that."""
        carried, hidden = self.local_files(), self.result.hidden
        left = sorted({path for step in self.result.plan.steps for path in step.workload.not_attached().values()})
        sentences = [f"Hidden as secrets: {listed(hidden, MAX_FILES)}."] if hidden else []
        sentences += [f"The report carries the text of {listed(carried, MAX_FILES)}."] if carried else []
        if left:
            attached = [path for step in self.result.plan.steps for path in step.settings.attach]
            how = self.result.plan.front.spell("attach", [*dict.fromkeys(attached), *left[:3]])
            sentences.append(
                f"It leaves out {listed(left, MAX_FILES)}, which the workload imports. "
                f"To publish {'them' if left[1:] else 'it'}, check for secrets and run again with {how}"
                f"{' and so on, or attach their folder' if left[3:] else ''}."
            )
        return " ".join(sentences)

    def uv_lines(self) -> list[str]:
        step = self.result.step_of(self.focus) if self.focus and self.focus.environments else None
        return [repro.uv_line(self.result, self.focus, step, w) for w in SIDES] if step and self.focus else []


def machine_facts(machine: Machine) -> list[tuple[str, str]]:
    quota = f", quota {machine.quota:g}" if machine.quota else ""
    return [
        ("System", machine.system),
        ("CPU", f"{machine.cpu}, {count(machine.cores, 'core')}{quota}, {machine.memory_gib:g} GiB"),
        ("GPU", f"{', '.join(machine.gpus)}, driver {machine.driver or 'unknown'}" if machine.gpus else "none"),
        *(("Variable", f"{name}={value}") for name, value in machine.variables.items()),
    ]


def _method(comparison: Comparison) -> str:
    how = _pairs_method(comparison)
    return f"{how}; checked by plain loops of each side alone" if comparison.loops else how


def _pairs_method(comparison: Comparison) -> str:
    if comparison.region or comparison.regions:
        kind = "forked" if comparison.method in ("forked", "apart") else "fresh"
        return f"the script runs as written in {kind} processes, the sides in random order"
    text = METHODS[comparison.method or "forked"]
    if any(pair.sliced for pair in comparison.pairs):
        return f"{text}, each call in slices, which add up to a tenth to both sides' times"
    return f"{text}, because {comparison.why_apart}" if comparison.why_apart else text


def named_rows(comparisons: dict[str, Comparison]) -> list[Row]:
    return [Row(name, comparison) for name, comparison in comparisons.items()]


def line_table(explanation: Explanation) -> Table:
    rows = [[f"{s.line}: {s.code}", f"{s.baseline:.0%}", f"{s.candidate:.0%}"] for s in explanation.lines]
    return Table(columns={"Line of the workload": "text", "Baseline": "figure", "Candidate": "figure"}, rows=rows)


def matching(result: Result, words: str) -> Result:
    """Keep the main comparisons whose case, sides or verdict have all these words."""

    def text(comparison: Comparison) -> str:
        parts = [*comparison.case.values(), comparison.candidate, comparison.metric, answers.state(comparison)]
        return " ".join(map(value_text, parts)).lower()

    wanted = words.lower().split()
    kept = [each for each in result.comparisons if each.role != "main" or all(word in text(each) for word in wanted)]
    return result.model_copy(update={"comparisons": kept})
