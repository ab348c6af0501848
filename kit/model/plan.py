"""A plan: everything to measure, as plain data."""

import hashlib
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from kit.model.settings import Settings
from kit.model.side import Side
from kit.model.workload import Workload

# A `main` comparison answers the user's question. The other roles support the answer.
Role = Literal["main", "scaling", "remedy", "share", "implementation", "probe"]
Case = dict[str, Any]


class Step(BaseModel):
    """One candidate against one baseline, on one case or many, or a search between the two."""

    model_config = ConfigDict(frozen=True)

    workload: Workload
    baseline: Side
    candidate: Side
    cases: tuple[Case, ...] = ({},)
    settings: Settings = Settings()
    bisect: bool = False
    role: Role = "main"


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
    notes: list[str] = []
    reported: list[Reported] = []
    command: str = ""

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            steps=self.steps + other.steps,
            title=self.title or other.title,
            notes=list(dict.fromkeys(self.notes + other.notes)),
            reported=self.reported + [figure for figure in other.reported if figure not in self.reported],
            command=self.command or other.command,
        )

    def digest(self) -> str:
        """Identify what is measured. More time, or another spelling of the path, is still the same run."""
        aside = {"settings": {"budget", "timeout", "explain"}, "workload": {"path"}}
        steps = "".join(step.model_dump_json(exclude=aside) for step in self.steps)
        return hashlib.sha256(steps.encode()).hexdigest()[:16]
