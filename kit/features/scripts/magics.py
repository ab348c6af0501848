"""IPython's magics and shell escapes become plain Python, with a comment that marks what was timed."""

import ast
import contextlib
import re
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator

from kit.features.scripts.install_lines import Extras, shortened
from kit.features.scripts.shell_lines import PROMPT

_ESCAPE = re.compile(r"(?P<indent>\s*+)(?:(?P<target>[\w.,\[\]'\" ]{1,80}?) *+= *+)?(?=%{1,2}[A-Za-z]|!(?!=))")
# IPython takes these without their `%`.
_AUTOMAGIC = re.compile(r"(\s*+)(?=(?:timeit|time) ++(?:[A-Za-z_]|-[nroq])(?!n |s |f |nd |r ))")
_SHELL = re.compile(rf"\s*+(?:{PROMPT}|(?:python3? -m |uv )?pip3? install |uv add |\?|[\w.]++\?\??$)")
_PRINTED = re.compile(
    r"(?:>>> |Out ?\[\d+\]: )?(?:[\d.]++ \S{1,3} (?:±|\+-|\+/-) |\d++ loops?, best of |CPU times: |Wall time: "
    r"|The slowest run took )|>>> ++\d"
)
_OPTIONS = re.compile(r"(?:\s*+(?:-[tcqo]*+(?:[nrp] *+\d++|v ++\w++)|-[tcqo]++|--no-raise-error)(?!\S))*+\s*+")
_CELLS_OF_PYTHON = {"capture", "prun", "memit", "snakeviz", "pyinstrument", "scalene", "debug"}
_TIMING = {"time", "timeit"}
_NO_TIMINGS = (
    '__import__("types").SimpleNamespace(**dict.fromkeys(["best", "worst", "average", "stdev"], float("nan")), '
    'timings=[float("nan")], all_runs=[float("nan")], loops=1, repeat=1)'
)


def without_magics(lines: list[str], extras: Extras) -> list[str]:
    """Return the lines as plain Python. From a line that Python cannot read onwards, they are left as they are."""
    rewriter = _Rewriter(lines, extras)
    depth = 0
    # The tokenizer knows where statements begin, so a `%` in a string or in brackets is left alone.
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        for token in tokenize.generate_tokens(rewriter.feed().__next__):
            if token.type == tokenize.ERRORTOKEN:
                break
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
            rewriter.at_statement = token.type in (tokenize.NEWLINE, tokenize.NL) and depth == 0
    return rewriter.written + lines[rewriter.taken :]


class _Rewriter:
    def __init__(self, lines: list[str], extras: Extras) -> None:
        self.lines, self.extras = lines, extras
        self.words = Counter(re.findall(r"\w+", "\n".join(lines)))
        self.written: list[str] = []
        self.taken = 0
        self.at_statement = True
        self.in_cell = False

    def feed(self) -> Iterator[str]:
        while self.taken < len(self.lines):
            start = self.taken
            self.taken += 1
            new = (self._statement(self.lines[start]) if self.at_statement else self.lines[start]).split("\n")
            new += [""] * (self.taken - start - len(new))
            self.written += new
            for line in new:
                self.at_statement = False
                yield line + "\n"

    def _statement(self, line: str) -> str:
        if _PRINTED.match(line):
            ended, self.in_cell = self.in_cell, False
            return "# %%" if ended else ""
        if automagic := _AUTOMAGIC.match(line):
            line = f"{automagic[1]}%{line.lstrip()}"
        if escape := _ESCAPE.match(line):
            return self._escape(escape["indent"], escape["target"], self._continued(line[escape.end() :]))
        if _SHELL.match(line):
            return self._left_out(line[: -len(line.lstrip())], " ".join(self._continued(line)).replace("\\\n", ""))
        return line

    def _continued(self, first: str) -> list[str]:
        pieces = [first + "\n"]
        while pieces[-1].endswith("\\\n") and self.taken < len(self.lines):
            pieces.append(self.lines[self.taken] + "\n")
            self.taken += 1
        return [*pieces[:-1], pieces[-1].rstrip("\\\n") + "\n"]

    def _escape(self, indent: str, target: str | None, pieces: list[str]) -> str:
        # IPython takes a third of a second to import, and most workloads are plain Python.
        from IPython.core.inputtransformer2 import EscapedCommand

        call = ast.parse(EscapedCommand((1, 0)).transform(pieces)[0], mode="eval").body
        assert isinstance(call, ast.Call)
        *magic, rest = (ast.literal_eval(argument) for argument in call.args)
        if not magic:
            return self._left_out(indent, f"!{rest}")
        name = magic[0]
        if name.startswith("%"):
            return self._cell(name[1:], rest)
        if name in _TIMING and (statement := _OPTIONS.sub("", rest, count=1)):
            if target and name == "time":
                statement = f"{target} = {statement}"
            elif target and (self.words[target] > 1 or not target.isidentifier()):
                self.extras.notes.append(f"The timings that %timeit would put in {target} are NaN.")
                return f"{indent}{statement}  # %timeit\n{indent}{target} = {_NO_TIMINGS}"
            return f"{indent}{statement}  # %{name}"
        if name in ("env", "set_env") and (variable := re.fullmatch(r"(\w++)(?: *+= *+| ++)([^$]*)", rest.strip())):
            return f'{indent}__import__("os").environ[{variable[1]!r}] = {variable[2]!r}'
        return self._left_out(indent, f"%{name} {rest}")

    def _cell(self, name: str, rest: str) -> str:
        if name in _TIMING:
            self.in_cell = True
            setup = _OPTIONS.sub("", rest, count=1)
            return f"{setup}  # %%{name}" if setup and not setup.startswith("#") else f"# %%{name}"
        if name in _CELLS_OF_PYTHON:
            return self._left_out("", f"%%{name} {rest}")
        start = self.taken
        while self.taken < len(self.lines) and not self.lines[self.taken].startswith("# %%"):
            if name in ("bash", "sh", "shell"):
                self.extras.take_installs(self.lines[self.taken])
            self.taken += 1
        self.extras.notes.append(f"Left out the cell {shortened(f'%%{name} {rest}')}, which is not Python.")
        return "\n".join(f"# left out: {line}" for line in [f"%%{name} {rest}", *self.lines[start : self.taken]])

    def _left_out(self, indent: str, command: str) -> str:
        shown = shortened(command)
        if not self.extras.take_installs(command):
            self.extras.notes.append(f"Left out, and never run: {shown}")
        return f"{indent}pass  # left out: {shown}" if indent else f"# left out: {shown}"
