"""Read the environment file that a side names, or the lock of its project."""

from collections.abc import Collection

from kit.envs.contents import SideContents
from kit.envs.preparing import shared_words
from kit.inputs.sides import Words
from kit.model.plan import Step
from kit.pipeline.features import Reader


class LockFileReader(Reader):
    def side(self, words: Words, step: Step, needed: Collection[str]) -> SideContents | None:
        if not (words.listing or words.checkouts):
            return None
        from kit.features.lockfiles.carrying import carry, is_application

        contents = carry(words, step.settings, shared_words(step).python, needed)
        contents.applications = list(filter(is_application, contents.words.checkouts))
        return contents
