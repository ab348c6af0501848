"""Give a side that names a commit, or a working tree, its own copy of the repository."""

from collections.abc import Collection, Sequence

from kit.base.errors import InputError
from kit.envs.contents import SideContents
from kit.inputs import sides
from kit.inputs.sides import Words
from kit.model.frontend import format_option
from kit.model.plan import Plan, Step
from kit.pipeline.environments import Environments
from kit.pipeline.features import Reader


class ProjectReader(Reader):
    """`file_readers` read a commit's lock or requirements file."""

    def __init__(self, file_readers: Sequence[Reader]) -> None:
        self.file_readers = file_readers

    def side(self, words: Words, step: Step, needed: Collection[str]) -> SideContents | None:
        if not words.checkouts:
            return None
        from kit.features.projects.choice import project_in

        if (project := project_in(words, step)) is None:
            return None
        from kit.features.projects.declared import contents_of

        return contents_of(project, words, step, needed, self.file_readers)

    def complete(self, plan: Plan, environments: Environments) -> Plan:
        """Decide which files are held fixed, and which version of the workload the report shows."""
        every = (side for step in plan.steps for side in (step.baseline, step.candidate))
        if any(sides.parse(side.spec).checkouts for side in every):
            from kit.features.projects.origins import with_origins

            return with_origins(plan)
        if any(step.settings.hold for step in plan.steps):
            raise InputError(f"{format_option('hold')} is for sides that name commits, such as .@HEAD~3 and .@HEAD.")
        return plan
