"""A result, arranged for the templates."""

import functools
import math
import statistics
from dataclasses import dataclass

from kit.base.figures import METRIC_NAMES, count
from kit.model.plan import Role
from kit.model.result import SIDES, Comparison, Environment, Metric, Result, TriagedClaim
from kit.model.workload import Workload
from kit.report import answers, heat, plots, repro
from kit.report.naming import row_names, side_name, value_text

MOST_PLOTTED = 24
MOST_DETAILED = 12
MOST_NOTES = 12
MOST_ROWS = 10_000
METHODS = {
    "forked": "forked workers taking short turns in random order",
    "fresh": "fresh processes taking turns in random order",
    "solo": "fresh processes, one side after the other",
}


@dataclass(frozen=True)
class Row:
    name: str
    comparison: Comparison

    @property
    def state(self) -> str:
        return answers.state(self.comparison)

    @property
    def metric(self) -> Metric:
        return self.comparison.deciding


class View:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.is_sweep = answers.is_sweep(result)
        self.focus = answers.focus(result)
        self.headline = answers.headline(result)
        self.answers = answers.answers(result)
        self.warnings = answers.warnings(result)
        notes = list(dict.fromkeys(result.notes + result.plan.notes))
        self.more_notes = notes[MOST_NOTES:MOST_ROWS]
        self.notes = notes[:MOST_NOTES] + [f"{len(notes) - MOST_NOTES:,} more notes are in the report."] * (
            len(notes) > MOST_NOTES
        )
        self.margin = self.focus.margin if self.focus else 0.05

    def rows(self, role: Role = "main") -> list[Row]:
        comparisons = self.result.having(role)
        return [Row(*each) for each in zip(row_names(self.result, comparisons), comparisons, strict=True)]

    @functools.cached_property
    def main(self) -> list[Row]:
        """A sweep puts its real changes first, largest at the top."""
        rows = self.rows()
        if self.is_sweep:
            rank = {"regressed": 0, "improved": 1, "failed": 2, "inconclusive": 3, "unchanged": 4}
            rows.sort(key=lambda row: (rank.get(row.state, 5), -abs(math.log(row.metric.ratio or 1))))
        return rows[:MOST_ROWS]

    @functools.cached_property
    def plotted(self) -> list[Row]:
        rows = self.main
        if self.is_sweep or len(rows) > MOST_PLOTTED:
            rows = [row for row in rows if row.state in ("regressed", "improved")] or rows[:12]
            rows = [row for row in rows if row.metric.ratio]
        return rows[:MOST_PLOTTED]

    def plot(self, rows: list[Row]) -> plots.Picture | None:
        if not any(row.metric.ratio for row in rows):
            return None
        metrics = {METRIC_NAMES[row.comparison.metric] for row in rows}
        what = metrics.pop() if len(metrics) == 1 else "each metric"
        return plots.ratios([row.name for row in rows], [row.metric for row in rows], self.margin, what)

    def search_plot(self) -> plots.Picture | None:
        found = self.result.bisect
        return plots.search(found, self.margin) if found and found.points else None

    def scaling(self) -> list[Comparison]:
        found = [c for c in (*self.result.having("scaling"), *self.result.main) if c.ratio]
        return sorted(found, key=lambda c: c.ranks) if len({c.ranks for c in found}) > 1 else []

    def scaling_plot(self) -> plots.Picture:
        names = [(self.side(c, "baseline"), self.side(c, "candidate")) for c in self.scaling()]
        return plots.scaling(self.scaling(), names)

    def claims_plot(self) -> plots.Picture | None:
        measured = [claim for claim in self.result.claims if claim.measured and claim.measured.ratio]
        return plots.claimed_against_measured(measured[:3000], self.margin) if measured else None

    def claims(self) -> list[TriagedClaim]:
        order = ["confirmed", "contradicted", "not reproduced", "inconclusive", "not run"]
        return sorted(self.result.claims, key=lambda c: (order.index(c.label), -abs(c.delta or 0)))[:MOST_ROWS]

    def heat_maps(self) -> list[heat.HeatMap]:
        return heat.heat_maps(self.result.main) if self.is_sweep else []

    def side(self, comparison: Comparison, which: str) -> str:
        return side_name(self.result, comparison, "baseline" if which == "baseline" else "candidate")

    def explained(self) -> list[Row]:
        return [row for row in self.main if row.comparison.explanation][:MOST_DETAILED]

    def failed(self) -> list[Row]:
        rows = [row for role in ("main", "scaling", "remedy", "share") for row in self.rows(role)]  # type: ignore[arg-type]
        return [row for row in rows if (row.comparison.failure and row.state != "unsupported") or self._alone(row)][:30]

    def _alone(self, row: Row) -> bool:
        return row.state == "unsupported" and not self.is_sweep

    def detailed(self) -> list[Row]:
        return [] if self.is_sweep else [row for row in self.main if row.metric.ratio][:MOST_DETAILED]

    def workloads(self) -> list[Workload]:
        return list({step.workload.source: step.workload for step in self.result.plan.steps}.values())[:4]

    def parameters(self) -> str:
        """Return the arguments that all the main comparisons share."""
        cases = [c.case for c in self.result.main if c.step >= 0]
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

    def facts(self) -> list[tuple[str, str]]:
        """Return the environment block that maintainers ask for."""
        result = self.result
        machines = {cell.machine.identity: cell.machine for cell in result.cells if cell.machine}
        found = []
        for machine in list(machines.values())[:5] or [result.machine]:
            quota = f", quota {machine.quota:g}" if machine.quota else ""
            found += [("System", machine.system)]
            found += [("CPU", f"{machine.cpu}, {count(machine.cores, 'core')}{quota}, {machine.memory_gib:g} GiB")]
            found += [("GPU", f"{', '.join(machine.gpus)}, driver {machine.driver}" if machine.gpus else "none")]
            found += [("Variable", f"{name}={value}") for name, value in machine.variables.items()]
        if (comparison := self.focus) and comparison.pairs:
            for which in SIDES:
                side = result.environments[comparison.environments[which]]
                names = [name for name in side.packages if name in (*side.named, *side.shared, "torch", "numpy")]
                lent = set(side.borrowed) & set(side.shared + side.named)
                words = [f"{n} {side.packages[n]}{' (the host’s build)' * (n in lent)}" for n in names]
                found.append((which.capitalize(), ", ".join([f"Python {side.python}", *words])))
            threads = getattr(comparison.pairs[-1].candidate, "threads", None)
            how = [
                comparison.device.upper(),
                count(comparison.ranks, "rank"),
                count(threads or 0, "thread") * bool(threads),
            ]
            found.append(("Ran on", ", ".join(filter(None, how))))
            methods = dict.fromkeys(METHODS[c.method] for c in result.main if c.method)
            found.append(("Method", f"{'; '.join(methods)}; margin {100 * comparison.margin:g}%"))
        return [*found, ("Kit", f"perf-repro-kit {result.kit_version}, {result.started[:10]}")]

    def uv_lines(self) -> list[str]:
        step = self.result.step_of(self.focus) if self.focus and self.focus.environments else None
        return [repro.uv_line(self.result, self.focus, step, w) for w in SIDES] if step and self.focus else []

    def ranks(self, comparison: Comparison) -> list[tuple[str, list[float], float, float, int | None]]:
        """For each side: each rank's time, CPU time and involuntary switches per call, and threads."""
        found = []
        for which in SIDES:
            samples = [s for pair in comparison.pairs if (s := getattr(pair, which)).cpu_time is not None]
            if samples:
                each = [
                    statistics.fmean(rank) for rank in zip(*(s.rank_times or [s.mean] for s in samples), strict=True)
                ]
                cpu, switches = (statistics.fmean(getattr(s, f) for s in samples) for f in ("cpu_time", "switches"))
                found.append((self.side(comparison, which), each, cpu, switches, samples[-1].threads))
        return found

    def implementations(self) -> list[tuple[str, str, list[Row]]]:
        groups: dict[tuple[str | None, str], list[Comparison]] = {}
        for comparison in self.result.having("implementation"):
            groups.setdefault((comparison.cell, ", ".join(map(str, comparison.case.values()))), []).append(comparison)
        return [
            (name, answers.fastest(group), [Row(c.candidate, c) for c in group])
            for (_, name), group in list(groups.items())[:MOST_DETAILED]
        ]

    def remedies(self) -> list[Row]:
        """Return the remedies of the cell in focus, after the side that they are meant to cure."""
        focus = self.focus
        found = [Row(c.candidate, c) for c in self.result.having("remedy") if focus and c.cell == focus.cell]
        return [Row(f"{self.side(focus, 'candidate')} as it is", focus), *found] if focus and found else []


def matching(result: Result, words: str) -> Result:
    """Keep the main comparisons whose case, sides or verdict have all these words."""

    def text(comparison: Comparison) -> str:
        parts = [
            *comparison.case.values(),
            comparison.candidate,
            comparison.metric,
            answers.state(comparison),
        ]
        return " ".join(map(value_text, parts)).lower()

    wanted = words.lower().split()
    kept = [each for each in result.comparisons if each.role != "main" or all(word in text(each) for word in wanted)]
    return result.model_copy(update={"comparisons": kept})
