"""A workload: source that any environment can run."""

import ast
import shlex
import sys
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from kit.worker.messages import BENCHMARK as BENCHMARK
from kit.worker.messages import STEADY_STEP, STEPS, Outline

# Both `script` and `regions` run whole. In the second the regions decide, and `lines` may name the only one.
# A `suite` is a module whose `suite` runs many benchmarks, and a case names one of them as `BENCHMARK`.
Form = Literal["setup", "work", "lines", "script", "regions", "suite"]


class Region(BaseModel):
    """A stretch of a flat script that is timed by itself, or a phase of its steps, which has no lines."""

    model_config = ConfigDict(frozen=True)

    # Where a worker finds it, as in its `Span`.
    start: str
    end: str
    kind: str
    lines: tuple[int, int]
    # `lines` as text, and whatever else sets it apart, such as the value of a loop's variable.
    case: dict[str, Any]
    # For a phase of the steps: what one step is, in words.
    step: str = ""

    @property
    def key(self) -> str:
        return f"{self.start} > {self.end}"

    @property
    def is_of_steps(self) -> bool:
        return self.kind == STEPS

    @property
    def is_steady_step(self) -> bool:
        return self.is_of_steps and self.end == STEADY_STEP


class Attachment(BaseModel):
    """A file that the user has chosen to publish, with its name in the report."""

    model_config = ConfigDict(frozen=True)

    name: str
    path: str
    text: str


class Workload(BaseModel):
    model_config = ConfigDict(frozen=True)

    form: Form
    name: str
    source: str
    function: str = "setup"
    lines: tuple[int, int] | None = None
    arguments: tuple[str, ...] = ()
    # A command line for the shell. The source is then a script that only runs it.
    command: str = ""
    # The file as typed. A notebook's function has none.
    path: str | None = None
    neighbours: dict[str, str] = {}
    # The neighbours that are the user's and not the workload itself, each with its path. Only their names and one
    # fingerprint of them all are published.
    local_files: dict[str, str] = {}
    fingerprint: str = ""
    attached: tuple[Attachment, ...] = ()
    # For a suite: the folder that its neighbours lie in, and those of them that are the kit's own and do not.
    root: str | None = None
    runners: tuple[str, ...] = ()
    # What its PEP 723 header and its `pip install` lines ask for.
    requirements: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # For a script that runs whole: what its workers record. It follows from the source, so it is not stored.
    outline: Outline | None = Field(default=None, exclude=True)

    @property
    def runs_whole(self) -> bool:
        return self.form in ("script", "regions")

    def command_line(self) -> str:
        return self.command and " ".join([self.command, *map(shlex.quote, self.arguments)])

    def summary(self) -> str:
        """Return its command, or else its name, with the timed code if that is one line."""
        if self.command:
            return self.command_line()
        first, last = self.lines or (1, 0)
        if self.form == "work" and (work := self._function("work")):
            first, last = work.body[0].lineno, work.end_lineno or 0
        timed = self.source.split("\n")[first - 1 : last]
        return f"{self.name}: {timed[0].strip().removeprefix('return ')}" if len(timed) == 1 else self.name

    def words(self) -> list[str]:
        """Return what it is given on its command line."""
        return [*shlex.split(self.command), *self.arguments]

    def definition(self) -> ast.FunctionDef | None:
        """Return the function that does the set-up, in the forms that have one."""
        return self._function(self.function) if self.form == "setup" else None

    def _function(self, name: str) -> ast.FunctionDef | None:
        try:
            return top_level_function(ast.parse(self.source), name)
        except SyntaxError:
            # Hiding a secret in stored source can break it.
            return None

    def modules(self) -> set[str]:
        """Return the top-level names that the workload and its neighbours import."""
        sources = (self.source, *self.neighbours.values())
        return {name.partition(".")[0] for source in sources for name in _imported_modules(source)}

    def third_party_modules(self) -> set[str]:
        return self.modules() - sys.stdlib_module_names - self.local_modules()

    def local_modules(self) -> set[str]:
        """Return the top-level names by which its neighbours are imported."""
        return {name.partition("/")[0].removesuffix(".py") for name in (*self.neighbours, *self.local_files)}

    def public(self) -> Self:
        """Return it without the text of its local files."""
        own = {name: source for name, source in self.neighbours.items() if name not in self.local_files}
        return self.model_copy(update={"neighbours": own})

    def carried(self) -> dict[str, str]:
        """Return the files that a report carries beside the source, by name."""
        return self.public().neighbours | {
            attachment.name: attachment.text for attachment in self.attached if attachment.name != self.name
        }

    def not_attached(self) -> dict[str, str]:
        """Return the path of each local file that a report only names."""
        attached = {attachment.name for attachment in self.attached}
        return {name: path for name, path in self.local_files.items() if name not in attached}


def top_level_function(tree: ast.Module, name: str) -> ast.FunctionDef | None:
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == name]
    return functions[-1] if functions else None


def _imported_modules(source: str) -> set[str]:
    try:
        return {name for node in ast.walk(ast.parse(source)) for name in modules_of(node)}
    except SyntaxError:
        return set()


def modules_of(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
