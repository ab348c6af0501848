"""The `%%kit` cell magic, whose first line has the grammar of `kit compare`."""

import shlex
from typing import Any

from kit import api
from kit.api import Result
from kit.base.errors import InputError
from kit.cli.arguments import cell_help, parse
from kit.model import frontend
from kit.notebook.magic import measure_cell


class Stopped(KeyboardInterrupt):
    """It ends Run All as any interrupt does, and shows one line."""

    def _render_traceback_(self) -> list[str]:
        return [str(self) or "Stopped before anything was measured."]


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext kit` calls this."""

    def kit(line: str, cell: str = "") -> Result | None:
        """%%kit BASELINE CANDIDATE... [options of kit compare]: time the cell's last statement on each side."""
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise InputError(f"Cannot split the %%kit line: {str(error).lower()}.") from None
        if {"-h", "--help"} & set(words):
            print(cell_help())
            return None
        _, options = parse(["compare", "cell", *words])
        sides, fail_on = [options.pop("baseline"), *options.pop("candidates")], options.pop("fail_on")
        if options.pop("params") or options.pop("arguments", None):
            raise InputError("A cell takes no parameters. It reads the kernel's variables by their names.")
        del options["file"]
        try:
            with frontend.using(frontend.Frontend("command")):
                return api.checked(measure_cell(cell, shell.user_ns, sides, **options), fail_on)
        except KeyboardInterrupt as stop:
            raise Stopped(*stop.args) from None

    shell.register_magic_function(kit, "line_cell")
    # IPython refuses a cell magic with no body before it calls it.
    shell.input_transformers_cleanup.append(_as_line_magic_if_alone)


def _as_line_magic_if_alone(lines: list[str]) -> list[str]:
    is_alone = lines and lines[0].split()[:1] == ["%%kit"] and not "".join(lines[1:]).strip()
    return [lines[0][1:]] if is_alone else lines
