"""Parameters that stand in a command line, or in a script's arguments, as `{NAME}`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import Any, Callable

# After a dollar sign it is the shell's.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")


def placeholders(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def with_values(text: str, params: dict[str, Any], quote: Callable[[str], str] = shlex.quote) -> str:
    return _PLACEHOLDER.sub(lambda match: quote(str(params[match[1]])) if match[1] in params else match[0], text)
