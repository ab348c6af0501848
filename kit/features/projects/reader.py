"""Give a side that names a commit, or a working tree, its own copy of the repository."""

from collections.abc import Collection

from kit.base.errors import InputError
from kit.envs.contents import SideContents
from kit.inputs import sides
from kit.inputs.sides import Words
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.pipeline.environments import Environments, ReadSide
from kit.pipeline.features import Reader


class ProjectReader(Reader):
    """`read_files` reads a commit's lock or requirements file."""

    def __init__(self, read_files: ReadSide | None = None) -> None:
        self.read_files = read_files

    def side(self, words: Words, step: Step, needed: Collection[str]) -> SideContents | None:
        if not words.checkouts:
            return None
        from kit.features.projects import choice, declared

        project = choice.project_in(words, step)
        return declared.contents_of(project, words, step, needed, self.read_files) if project else None

    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Decide which files are held fixed, and which version of the workload the report shows."""
        every = (side for step in plan.steps for side in (step.baseline, step.candidate))
        if any(sides.parse(side.spec).checkouts for side in every):
            from kit.features.projects.origins import with_origins

            return with_origins(plan)
        if any(step.settings.hold for step in plan.steps):
            raise InputError(f"{format_option('hold')} is for sides that name commits, such as .@HEAD~3 and .@HEAD.")
        return plan
