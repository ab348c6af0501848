"""The result: all that a report needs, stored as `result.json`."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, NamedTuple

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, PrivateAttr

from kit.base.privacy import Scrubber
from kit.base.withholding import Withheld, sources_in
from kit.model.comparison import SIDES, Comparison, Metric, Verdict
from kit.model.findings import Bisection
from kit.model.plan import Plan, Step
from kit.model.remark import Note
from kit.model.section import Section
from kit.model.workload import BENCHMARK

FORMAT = 1
MIME_TYPE = "application/vnd.perf-repro-kit.result+json"
Label = Literal["confirmed", "contradicted", "not reproduced", "inconclusive", "not run"]


class ProjectRecord(BaseModel):
    """The repository that a side ran in. Paths start at its root."""

    # With `+changes` where the side is a working tree that had some.
    commit: str
    import_path: list[str] = []
    # The workload's file and its working folder, where they lie inside, and what was taken from the working tree.
    workload: str | None = None
    folder: str | None = None
    held: list[str] = []


class Environment(BaseModel):
    """What a side resolved to."""

    kind: Literal["built", "host", "interpreter"]
    python: str
    packages: dict[str, str]
    # The packages that the side names, and those that came from a wheel, a checkout or a URL.
    named: list[str] = []
    sources: dict[str, str] = {}
    # The commit of each that came from git, with `+changes` where the working tree had some.
    commits: dict[str, str] = {}
    # The requirements that every side was given or, on an existing interpreter, what the workload imports.
    shared: list[str] = []
    borrowed: list[str] = []
    overridden: list[str] = []
    yanked: list[str] = []
    # The environment file that it was built from, and each entry there that was not carried over, with the reason.
    file: str = ""
    left_out: dict[str, str] = {}
    # What the kit chose where the side left it open, and where the install is not just what was asked for.
    choices: list[str] = []
    project: ProjectRecord | None = None


class Upgrade(NamedTuple):
    package: str
    old: str
    new: str

    @property
    def is_backwards(self) -> bool:
        """Say whether the candidate has the older release."""
        try:
            return Version(self.new) < Version(self.old)
        except InvalidVersion:
            return False


class Machine(BaseModel):
    system: str
    cpu: str
    cores: int
    quota: float | None = None
    memory_gib: float
    gpus: list[str] = []
    driver: str | None = None
    variables: dict[str, str] = {}
    # A hash that tells machines apart without naming them.
    identity: str = ""


class CellRecord(BaseModel):
    name: str
    parameters: dict[str, Any]
    status: Literal["waiting", "done", "failed"] = "waiting"
    machine: Machine | None = None
    # Its folder, within the run's.
    folder: str = ""


class TriagedClaim(BaseModel):
    test: str
    delta: float | None
    label: Label
    reason: str = ""
    metric: str | None = None
    measured: Metric | None = None


class EarlierRow(BaseModel):
    """A main comparison of the run that was repeated. `key` is that of the comparison that repeats it."""

    name: str
    state: str
    metric: str
    figures: Metric
    outputs: str
    key: str | None = None


class EarlierRun(BaseModel):
    started: str
    machine: Machine
    rows: list[EarlierRow]
    first_bad: str | None = None
    # Each package, Python or device that is not as it was then.
    differences: list[str] = []


class Result(BaseModel):
    format: int = FORMAT
    complete: bool = False
    comparisons: list[Comparison] = []
    bisect: Bisection | None = None
    claims: list[TriagedClaim] = []
    # For a triage, what the signal says of itself: its `issue`, and the commits and versions of its two builds.
    signal: dict[str, str] = {}
    cells: list[CellRecord] = []
    # For a rerun, the run that it repeats.
    earlier: EarlierRun | None = None
    # A notebook's own sections, by name.
    sections: dict[str, list[Section]] = {}
    notes: list[Note] = []
    # What to call each secret that was taken out.
    hidden: list[str] = []
    plan: Plan
    environments: dict[str, Environment] = {}
    machine: Machine
    digest: str = ""
    started: str = ""
    kit_version: str = ""

    _folder: Path | None = PrivateAttr(None)

    def damage(self) -> str:
        """Say what is wrong that no single field shows, or nothing."""
        for number, comparison in enumerate(self.comparisons):
            if comparison.step >= len(self.plan.steps):
                return f"comparison {number} belongs to a step that the plan lacks"
            if not set(comparison.environments.values()) <= self.environments.keys():
                return f"comparison {number} has an environment that is not there"
            if any(end is not None and end <= 0 for m in comparison.metrics.values() for end in (m.ratio, m.high)):
                return f"comparison {number} has a ratio that is not above 0"
        return ""

    @property
    def folder(self) -> Path | None:
        """Where the result and its report are stored."""
        return self._folder

    @property
    def main(self) -> list[Comparison]:
        return self.having("main")

    def having(self, role: str) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if comparison.role == role]

    @property
    def verdict(self) -> Verdict:
        """The gravest verdict among the main comparisons."""
        verdicts = {comparison.verdict for comparison in self.main if not self._is_excused(comparison)}
        order: tuple[Verdict, ...] = ("regressed", "failed", "inconclusive", "improved", "unchanged")
        return next((verdict for verdict in order if verdict in verdicts), "inconclusive")

    @property
    def is_sweep(self) -> bool:
        steps = [step for step in self.plan.steps if step.role == "main"]
        benchmarks = {step.cases[0].get(BENCHMARK) for step in steps if step.workload.form == "suite"}
        return bool(self.claims) or len(benchmarks) > 1 or any(len(step.cases) > 1 for step in steps)

    def _is_excused(self, comparison: Comparison) -> bool:
        """That a combination is unsupported is one of a sweep's answers."""
        failure, step = comparison.failure, self.step_of(comparison)
        if not (failure and failure.kind == "unsupported" and step):
            return False
        if step.workload.form == "suite":
            # A gate must not pass a suite of which nothing ran.
            own = (other for other in self.comparisons if other.candidate == comparison.candidate)
            return any(not comparison.failure or comparison.failure.kind != "unsupported" for comparison in own)
        return len(step.cases) > 1 or bool(self.claims)

    def exit_status(self, fail_on: Collection[str] = ()) -> int:
        """A search that ends on a timeout has not failed."""
        searched = self.bisect is not None and self.bisect.first_bad is not None
        failed = any(comparison.verdict == "failed" and not self._is_excused(comparison) for comparison in self.main)
        if (failed and not searched) or any(cell.status == "failed" for cell in self.cells):
            return 3
        return int(any(outcome in fail_on for outcome in self.outcomes()))

    def outcomes(self) -> list[str]:
        """Return what a gate can fail on, as far as it happened. A `verify` is judged by its fixes alone."""
        if judged := [comparison for comparison in self.main if (step := self.step_of(comparison)) and step.fixes]:
            statuses = {comparison.fix.status if comparison.fix else "unknown" for comparison in judged}
            by_outcome = {"regressed": statuses != {"fixed"}, "inconclusive": "unknown" in statuses}
        else:
            judged = [comparison for comparison in self.main if not self._is_excused(comparison)]
            verdicts = {self.verdict, *(comparison.verdict for comparison in judged)}
            # Nothing is known of a case that the baseline ran and the candidate declined.
            is_lost = any(
                comparison.failure and comparison.failure.baseline_ran and self._is_excused(comparison)
                for comparison in self.main
            )
            by_outcome = {
                "regressed": bool(verdicts & {"regressed", "failed"}),
                "inconclusive": "inconclusive" in verdicts or is_lost,
            }
        by_outcome["outputs"] = any(comparison.outputs == "different" for comparison in judged)
        return [outcome for outcome, happened in by_outcome.items() if happened]

    def release_of(self, comparison: Comparison) -> Upgrade | None:
        """Return the one package whose release the sides set against each other, with its old and new version."""
        if len(comparison.environments) < 2:
            return None
        old, new = (self.environments[comparison.environments[which]] for which in SIDES)
        named = [name for name in new.named if name in old.packages and name not in new.sources]
        upgrades = (Upgrade(name, old.packages[name], new.packages[name]) for name in named)
        changed = [upgrade for upgrade in upgrades if upgrade.old != upgrade.new]
        return changed[0] if len(changed) == 1 else None

    def public(self, scrubber: Scrubber | None = None) -> dict[str, Any]:
        """Return the data that may be published."""
        scrubber = scrubber or Scrubber()
        plan = self.plan.model_copy(update={"steps": [step.public() for step in self.plan.steps]})
        data = self.model_copy(update={"plan": plan}).model_dump(mode="json")
        for proof in (comparison["proof"] for comparison in data["comparisons"]):
            if proof and proof["withheld"]:
                proof["patch"] = ""
        withheld = self.withheld()
        data |= withheld.data({name: data[name] for name in ("comparisons", "bisect", "claims", "notes")})
        data["plan"]["notes"] = withheld.data(data["plan"]["notes"], quotes=True)
        return scrubber.whole(data) | {"hidden": sorted({*self.hidden, *scrubber.hidden})}

    def withheld(self) -> Withheld:
        """Return the local files whose contents must not be published. What fails to install is a side's own."""
        logs = {
            comparison.failure.log
            for comparison in self.comparisons
            if comparison.failure and comparison.failure.kind != "install"
        }
        local, published = set(sources_in(logs)), set()
        for step in self.plan.steps:
            local |= {step.workload.neighbours.get(name, "") for name in step.workload.not_attached()}
            published |= {step.workload.source, *step.workload.carried().values()}
            published |= {step.baseline.spec, step.candidate.spec, repr(step.cases)}
        return Withheld(local, published)

    def step_of(self, comparison: Comparison) -> Step | None:
        """Return None for a matrix cell that failed before it had a plan."""
        return self.plan.steps[comparison.step] if comparison.step >= 0 else None
