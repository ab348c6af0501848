"""The `%%kit` cell magic, whose first line has the grammar of `kit compare`."""

import shlex
from typing import Any

from kit import api
from kit.api import Result
from kit.base.errors import InputError
from kit.cli.arguments import parse
from kit.model import frontend
from kit.notebook.magic import measure_cell


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext kit` calls this."""

    def kit(line: str, cell: str) -> Result:
        """%%kit BASELINE CANDIDATE... [options of kit compare]: time the cell's last statement on each side."""
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise InputError(f"Cannot split the %%kit line: {str(error).lower()}.") from None
        _, options = parse(["compare", "cell", *words])
        sides, fail_on = [options.pop("baseline"), *options.pop("candidates")], options.pop("fail_on")
        if options.pop("params") or options.pop("arguments", None):
            raise InputError("A cell takes no parameters. It reads the kernel's variables by their names.")
        del options["file"]
        with frontend.using(frontend.Frontend("command")):
            return api.checked(measure_cell(cell, shell.user_ns, sides, **options), fail_on)

    shell.register_magic_function(kit, "cell")
