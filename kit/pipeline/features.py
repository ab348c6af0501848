"""The three ways in which a feature meets the core: as a reader, as a follow-up, and as a section of the report.

A feature overrides the methods that it needs, and `kit/api.py` names it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kit.envs.contents import SideContents
from kit.inputs.sides import Words
from kit.model.plan import Plan, Step
from kit.model.result import Result
from kit.model.settings import Settings
from kit.model.workload import Workload
from kit.pipeline.environments import Environments
from kit.pipeline.run import Count, Finding, Measured, Run
from kit.report.view import SectionWriter


class Reader:
    """Turns what people have into workloads, sides and cases. It returns None for what it does not know."""

    def workload(self, source: Any, settings: Settings, arguments: Sequence[str]) -> Workload | None:
        """Read what was given as the workload. `arguments` are those of a script."""
        return None

    def side(self, words: Words, step: Step, needed: Collection[str]) -> SideContents | None:
        """Read the files that one of the step's sides names. The run needs those packages and modules."""
        return None

    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Return the plan with whatever it still lacks, such as cases. Nothing has been measured yet."""
        return plan


class FollowUp:
    """Takes what was measured, may measure more through the run, and yields findings, which are stored at once."""

    def follow(self, run: Run, measured: Measured) -> Iterator[Finding]:
        """Follow one step of the plan."""
        return iter(())

    def conclude(self, result: Result) -> Iterator[Finding]:
        """Draw conclusions from all the comparisons, without measuring. The run may have been stopped early."""
        return iter(())


@dataclass(frozen=True)
class Features:
    """Each kind is asked in the order given."""

    readers: Sequence[Reader] = ()
    follow_ups: Sequence[FollowUp] = ()
    sections: Sequence[SectionWriter] = ()
    # What measures a step whose work is counted, and not timed.
    count: Count | None = None

    def environments(self) -> Environments:
        return Environments([reader.side for reader in self.readers])
