"""Which of a ticket's blocks are scripts that can run."""

import ast
import builtins
import itertools
import re
import sys
from dataclasses import dataclass, field

from kit.base.errors import InputError
from kit.base.figures import listed
from kit.features.scripts.install_lines import shortened
from kit.features.scripts.pasted import Script, as_python
from kit.features.tickets.blocks import Block, blocks
from kit.features.tickets.page import Page
from kit.inputs.timing_magics import parse

MAX_BLOCKS = 500
# How many earlier pieces a block may take its names from.
LOOK_BACK = 8

_ALWAYS_DEFINED = {*vars(builtins), "__file__"} - {"_", "display", "get_ipython"}
_ABOUT_VERSIONS = re.compile(
    r"__version__|show_(?:versions|config|runtime)|collect_env|sys\.version|platform\.|\.VERSION"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = (ast.For, ast.While, ast.With, ast.If, ast.Try)
_WORK = (ast.Call, ast.BinOp, ast.Subscript, ast.For, ast.While, ast.comprehension, ast.Await, ast.Compare)


@dataclass
class Piece:
    """One block as Python, or several that belong together."""

    script: Script
    first: int
    last: int
    author: str
    is_command: bool = False
    defines: set[str] = field(default_factory=set)
    needs: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    has_definitions: bool = False
    does_work: bool = False
    shows_versions: bool = False

    @property
    def third_party(self) -> list[str]:
        return sorted(self.modules - sys.stdlib_module_names)

    @property
    def flaw(self) -> str | None:
        """Say why it cannot be run."""
        if self.needs:
            return f"use {listed([shortened(name, 40) for name in sorted(self.needs)])} without a definition"
        if not self.modules:
            return "import nothing"
        if not self.does_work and self.has_definitions:
            return "only define things"
        if not self.does_work and self.shows_versions:
            return "only show versions"
        return None

    def describe(self) -> str:
        statement = next((line for line in self.script.source.split("\n") if line.strip()[:1] not in ("", "#")), "")
        return f"lines {self.first}-{self.last}, `{shortened(statement, 60)}`"


@dataclass
class Code:
    scripts: list[Piece] = field(default_factory=list)
    # Why each of the other blocks that look like Python is no script.
    misses: list[str] = field(default_factory=list)
    # The numbers of the ticket's lines that are Python statements.
    lines: set[int] = field(default_factory=set)


def read_code(page: Page) -> Code:
    code = Code()
    pieces: list[Piece] = []
    seen = set()
    waiting = blocks(page)
    for block in itertools.islice(waiting, MAX_BLOCKS):
        try:
            piece = _piece(block, page.authors[min(block.start, len(page.lines) - 1)])
        except InputError as error:
            if re.search(r"^ *+(?:import \w++(?:$|[ .,])|from [\w.]++ import )", block.text, re.MULTILINE):
                code.misses.append(_located(str(error), block))
            continue
        if not (piece.does_work or piece.modules or piece.defines):
            continue
        statements = [line.partition("#")[0].strip() for line in piece.script.source.split("\n")]
        code.lines |= {line for line, text in zip(range(piece.first, piece.last + 1), statements, strict=False) if text}
        # The same code is often shown once for each version.
        if (key := tuple(filter(None, statements))) not in seen:
            seen.add(key)
            _add(piece, pieces)
    if extra := next(waiting, None):
        code.misses.insert(0, f"Only {MAX_BLOCKS} blocks of code were read, up to line {extra.start}.")
    runnable = [piece for piece in pieces if not piece.flaw]
    # Imports alone are a script when the ticket is about how long they take.
    on_imports = re.search(r"\bimport|start-?up", page.title, re.IGNORECASE)
    code.scripts = [piece for piece in runnable if piece.does_work or piece.is_command or on_imports]
    code.misses += [f"Lines {piece.first}-{piece.last} {piece.flaw}." for piece in pieces if piece.flaw]
    return code


def _located(message: str, block: Block) -> str:
    return re.sub(r"^, line (\d+)", lambda line: f"Line {block.start + int(line[1])}", message)


def _piece(block: Block, author: str) -> Piece:
    script = as_python(block.text, "")
    lines = script.source.rstrip().split("\n")
    blank = next((index for index, line in enumerate(lines) if line.strip()), 0)
    source = "\n".join(lines[blank:]) + "\n"
    first = min(block.start + blank + 1, block.stop)
    last = min(block.start + len(lines), block.stop)
    piece = Piece(Script(_one_per_line(source), script.requirements, script.python, script.notes), first, last, author)
    piece.is_command = block.is_command
    tree = parse(script.source)
    _read_names(tree, piece)
    for statement in tree.body:
        shows_versions = bool(_ABOUT_VERSIONS.search("\n".join(_segment(statement, lines))))
        piece.shows_versions |= shows_versions
        if isinstance(statement, _DEFINITIONS):
            piece.has_definitions = True
        elif not shows_versions or isinstance(statement, _BLOCKS):
            piece.does_work |= any(isinstance(node, _WORK) for node in ast.walk(statement))
    return piece


def _segment(statement: ast.stmt, lines: list[str]) -> list[str]:
    own = [line.encode() for line in lines[statement.lineno - 1 : statement.end_lineno]]
    own[-1] = own[-1][: statement.end_col_offset]
    own[0] = own[0][statement.col_offset :]
    return [line.decode(errors="replace") for line in own]


def _one_per_line(source: str) -> str:
    """Give each statement of a one-liner a line, so that it can be timed and blamed by itself."""
    line = source.strip()
    if "\n" in line or ";" not in line or "#" in line:
        return source
    return "".join(f"{_segment(statement, [line])[0]}\n" for statement in parse(line).body)


def _read_names(tree: ast.Module, piece: Piece) -> None:
    """Scopes are ignored: a name that is bound anywhere counts as defined."""
    used, parameters = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(ctx=ast.Load()):
                used.add(node.id)
            case ast.Name():
                piece.defines.add(node.id)
            case ast.arg():
                parameters.add(node.arg)
            case ast.alias():
                piece.defines.add(node.asname or node.name.partition(".")[0])
            case ast.Import():
                piece.modules |= {alias.name.partition(".")[0] for alias in node.names}
            case ast.ImportFrom(module=str(module), level=0):
                piece.modules.add(module.partition(".")[0])
            case ast.ImportFrom():
                used.add("a relative import")
            case ast.MatchMapping(rest=str(name)) | ast.AST(name=str(name)):  # type: ignore[misc]
                piece.defines.add(name)
    if "*" not in piece.defines:
        piece.needs = used - piece.defines - parameters - _ALWAYS_DEFINED


def _add(piece: Piece, pieces: list[Piece]) -> None:
    """Join a piece to the author's earlier ones if they have all the names that it lacks, or else append it."""
    lacking = set(piece.needs)
    sources = []
    for index in reversed(range(max(0, len(pieces) - LOOK_BACK), len(pieces))):
        earlier = pieces[index]
        given = lacking if "*" in earlier.defines and piece.does_work else lacking & earlier.defines
        if given and earlier.author == piece.author and not earlier.is_command:
            lacking = lacking - given
            sources.append(index)
    if not lacking and not piece.is_command:
        piece.needs = set()
        for index in sources:
            piece = _joined(pieces.pop(index), piece)
    pieces.append(piece)


def _joined(earlier: Piece, later: Piece) -> Piece:
    before, after = earlier.script, later.script
    script = Script(
        f"{before.source}\n# %%\n{after.source}",
        tuple(dict.fromkeys(before.requirements + after.requirements)),
        before.python or after.python,
        tuple(dict.fromkeys(before.notes + after.notes)),
    )
    defines = earlier.defines | later.defines
    return Piece(
        script,
        min(earlier.first, later.first),
        later.last,
        later.author,
        defines=defines,
        needs=(earlier.needs | later.needs) - defines,
        modules=earlier.modules | later.modules,
        has_definitions=earlier.has_definitions or later.has_definitions,
        does_work=earlier.does_work or later.does_work,
        shows_versions=earlier.shows_versions or later.shows_versions,
    )
