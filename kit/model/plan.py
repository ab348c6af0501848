"""A plan: everything to measure, as plain data."""

import hashlib
import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from kit.model.frontend import Frontend
from kit.model.remark import Note
from kit.model.settings import Settings
from kit.model.side import Side
from kit.model.workload import Region, Workload

# How far a step goes: one pair and a profile; a verdict; the outputs too; and a regression's cause too.
Depth = Literal["profile", "verdict", "outputs", "cause"]
# The plain loops that check a comparison: none, brief ones, ones long enough for `unchanged`, or nothing but loops.
Audit = Literal["none", "brief", "full", "loops"]
Case = dict[str, Any]
# A metric, and the ratio that someone says it has.
Claimed = tuple[str, float]


class Step(BaseModel):
    """One candidate against one baseline, on one case or many, or a search between the two."""

    model_config = ConfigDict(frozen=True)

    workload: Workload
    baseline: Side
    candidate: Side
    cases: tuple[Case, ...] = ({},)
    settings: Settings = Settings()
    bisect: bool = False
    # A `main` comparison answers the user's question. Any other role supports the answer.
    role: str = "main"
    depth: Depth = "cause"
    # For a proposed fix, the label of the bad side.
    fixes: str | None = None
    # For each parameter that names a local copy, what stands for it on another machine.
    elsewhere: dict[str, str] = {}
    # In a step that follows up what another found: the metrics that decide, in place of those of the settings, how
    # it is audited, and the calls that the other's plain loops made.
    figures: tuple[str, ...] = Field(default=(), exclude=True)
    audit: Audit = Field(default="full", exclude=True)
    loop_calls: int = Field(default=0, exclude=True)
    # In a step that asks only whether a slowdown has gone: the log ratio that may be left.
    tolerance: float = Field(default=0, exclude=True)
    # For each case, the claims that it is to decide. The budget goes to those first.
    claimed: tuple[tuple[Claimed, ...], ...] = Field(default=(), exclude=True)
    # In a step that follows up what another found: the one region of the script to judge.
    region: Region | None = Field(default=None, exclude=True)
    # Whether a script must not be stopped after enough steps, since what is followed up may come later.
    runs_to_end: bool = Field(default=False, exclude=True)
    # Whether the kit has set the number of threads, because the machine is busy.
    threads_capped: bool = Field(default=False, exclude=True)
    # Whether it may still do so.
    may_be_capped: bool = Field(default=False, exclude=True)
    # If set, nothing is measured: the step only finds out whether the baseline's first call ends within this time.
    probe_seconds: float | None = Field(default=None, exclude=True)
    # Its place in the plan. A step that is derived from it keeps that.
    index: int = Field(default=0, exclude=True)

    @property
    def deciding_figures(self) -> tuple[str, ...]:
        return self.figures or self.settings.figures

    @property
    def audited(self) -> "Step":
        """A follow-up's step with the audit that `fixed` needs."""
        return self.model_copy(update={"audit": "brief"}) if self.audit == "none" else self

    def public(self) -> "Step":
        return self.model_copy(update={"workload": self.workload.public()})


class Reported(BaseModel):
    """A figure from the original bug report, to show beside the measured one."""

    what: str
    metric: str
    baseline: float
    candidate: float
    unit: str = "s"
    device: str | None = None


class Plan(BaseModel):
    steps: list[Step] = []
    title: str = ""
    notes: list[Note] = []
    reported: list[Reported] = []
    # Whether the baseline and the candidate are a ticket's good and bad side.
    from_ticket: bool = False
    command: str = ""
    front: Frontend = Frontend()

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            steps=self.steps + other.steps,
            title=self.title or other.title,
            notes=list(dict.fromkeys(self.notes + other.notes)),
            reported=self.reported + [figure for figure in other.reported if figure not in self.reported],
            from_ticket=self.from_ticket or other.from_ticket,
            command=self.command or other.command,
            front=other.front,
        )

    def digest(self) -> str:
        """Identify what is measured. More time, or another spelling of the path, is still the same run."""
        ignored: Any = {
            "settings": {"budget", "timeout", "explain", "proof", "replace", "cwd", "attach"},
            "workload": {"path", "root", "requirements", "notes", "local_files", "attached"},
        }
        ignored |= {"depth": True, "fixes": True, "elsewhere": True}
        steps = "".join(step.public().model_dump_json(exclude=ignored) for step in self.steps)
        steps += "".join(os.path.relpath(os.path.expanduser(step.settings.cwd or ".")) for step in self.steps)
        return hashlib.sha256(steps.encode(errors="replace")).hexdigest()[:16]
