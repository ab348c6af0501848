"""Swap a hub id or a path in a script's strings for one that is at hand."""

import ast
import io
import os
import re
import tokenize
from collections.abc import Sequence

from kit.base.errors import InputError, suggest
from kit.model.frontend import format_option

_MIDDLE_OF_F_STRING = getattr(tokenize, "FSTRING_MIDDLE", None)
_HUB_ID = re.compile(r"[\w][\w.-]*/[\w][\w.-]*")


def swaps_in(typed: Sequence[str]) -> dict[str, str]:
    """A path is made absolute, since the script may run in its own folder."""
    swaps = {}
    for swap in typed:
        old, _, new = swap.partition("=")
        if not (old and new):
            raise InputError(
                f"{format_option('replace')} cannot be {swap!r}. Write OLD=NEW, as in owner/model=./my-model."
            )
        path = os.path.expanduser(new)
        if new.startswith(("./", "../", "/", "~")) and not os.path.exists(path):
            raise InputError(f"There is no file or folder {new} to put in place of {old}.")
        swaps[old] = os.path.abspath(path) if os.path.exists(path) else new
    return swaps


def replaced(source: str, typed: Sequence[str]) -> str:
    for old, new in swaps_in(typed).items():
        # `org/model` is not the start of `org/model-large`, but a folder is the start of its files.
        pattern = re.compile(rf"(?<![\w./-]){re.escape(old)}" + ("" if old.endswith("/") else r"(?![\w.-])"))
        lines = io.StringIO(source).readlines()
        tokens = [token for token in _strings(source) if pattern.search(token.string)]
        if not tokens:
            raise InputError(f"No string in the script has {old}. {suggest(old, texts_in(source))[:300]}")
        for token in reversed(tokens):
            (first, start), (last, end) = token.start, token.end
            text = _swapped(token, pattern, new + "/" * old.endswith("/"))
            lines[first - 1 : last] = [lines[first - 1][:start] + text + lines[last - 1][end:], *[""] * (last - first)]
        source = "".join(lines)
    return source


def _strings(source: str) -> list[tokenize.TokenInfo]:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return [token for token in tokens if token.type in (tokenize.STRING, _MIDDLE_OF_F_STRING)]


def _swapped(token: tokenize.TokenInfo, pattern: re.Pattern[str], new: str) -> str:
    if new.isprintable() and not set(new) & set("\\'\"{}"):
        return pattern.sub(lambda _: new, token.string)
    if token.type != tokenize.STRING or token.string[0] not in "'\"" or token.start[0] != token.end[0]:
        raise InputError(f"{new!r} has a quote, a brace or a backslash, and cannot go in line {token.start[0]}.")
    return repr(pattern.sub(lambda _: new, ast.literal_eval(token.string)))


def texts_in(source: str) -> list[str]:
    """Return the script's text constants that could be paths or hub ids."""
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    except SyntaxError:
        return []
    texts = dict.fromkeys(node.value for node in nodes if isinstance(node.value, str))
    return [text for text in texts if text.strip("./") and len(text) < 250 and text.isprintable()]


def hub_ids(source: str) -> list[str]:
    return [text for text in texts_in(source) if _HUB_ID.fullmatch(text) and not os.path.exists(text)]
