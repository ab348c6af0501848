"""The outcomes that a user can ask a run to fail on."""

from collections.abc import Sequence

from kit.base.errors import InputError, suggest
from kit.model.frontend import format_option

OUTCOMES = ("regressed", "inconclusive", "outputs")
FailOn = str | Sequence[str] | None


def outcomes(check: bool, fail_on: FailOn) -> tuple[str, ...]:
    """Read a list such as `regressed,outputs`. An empty one would let everything pass, so it is refused as text."""
    named = ["regressed"] if check else []
    for text in [fail_on] if isinstance(fail_on, str) else fail_on or ():
        words = str(text).lower().replace(",", " ").split()
        if not words:
            raise InputError(
                f"{format_option('fail_on')} is empty. Give any of {', '.join(OUTCOMES)}, with commas between."
            )
        named += words
    for word in named:
        if word not in OUTCOMES:
            raise InputError(f"{format_option('fail_on')} cannot have {word!r}. {suggest(word, OUTCOMES)}")
    return tuple(outcome for outcome in OUTCOMES if outcome in named)
