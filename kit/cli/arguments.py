"""The command line's grammar."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from kit.base.errors import InputError, suggest
from kit.model import frontend, gate
from kit.model.options import OF_OWN_WORKLOADS, OPTIONS, as_typed, flag_of


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


Add = Callable[..., Any]


def _out(add: Add) -> None:
    add("--out", metavar="DIR", help="where results go; the same folder resumes (default: a new one in outputs/)")
    add("--check", action="store_true", help="exit with status 1 on a regression; for verify, on anything but fixed")
    add("--fail-on", action="append", metavar="LIST", help=f"exit with status 1 on any of {','.join(gate.OUTCOMES)}")


def _options(add: Add, names: Iterable[str]) -> None:
    for name in names:
        option = OPTIONS[name][1]
        if isinstance(option.default, bool):
            add(flag_of(name), dest=name, action="store_const", const=not option.default, help=option.help)
            continue
        text = f"{option.help} (default: {as_typed(name, option.default)})" if option.default else option.help
        action = "append" if option.default == () else "store"
        add(flag_of(name), dest=name, action=action, metavar=option.metavar, help=text.replace("%", "%%"))


def _workload(add: Add) -> None:
    add("-p", dest="params", nargs=2, action="append", metavar=("NAME", "VALUE"), help="an argument of setup()")
    add("--sweep", nargs="+", action="append", metavar=("NAME", "VALUE"), help=OPTIONS["sweep"][1].help)
    _options(add, (name for name in OPTIONS if name != "sweep"))
    _out(add)


def _compare(add: Add) -> None:
    add("file", metavar="FILE", help="has work() or setup(), is a flat script (arguments go after --), or is a suite")
    add("baseline", metavar="BASELINE", help="a side: requirements, a wheel, a checkout, host, NAME=value, ...")
    add("candidates", metavar="CANDIDATE", nargs="+", help="sides to compare with it")
    _workload(add)


def _bisect(add: Add) -> None:
    add("file", metavar="FILE", help="the workload, as for compare")
    add("good", metavar="GOOD", help="PACKAGE==VERSION, PATH@REVISION or a list of packages; the newer, to find a fix")
    add("bad", metavar="BAD", help="the same with the other release, revision or list")
    _workload(add)


def _verify(add: Add) -> None:
    add("file", metavar="FILE", help="the workload, as for compare")
    add("good", metavar="GOOD", help="a side from before the slowdown")
    add("bad", metavar="BAD", help="a side that has it")
    add("fixes", metavar="FIX", nargs="+", help="sides that should be rid of it: releases, wheels, checkouts, ...")
    _workload(add)


def _repro(add: Add) -> None:
    add("ticket", metavar="TICKET", help="a file, a GitHub issue's URL, or - for standard input")
    add("sides", metavar="GOOD BAD", nargs="*", help="two versions or sides, if not those that the ticket names")
    add("--package", metavar="NAME", help="the package that it is about, if it does not say")
    add("--script", metavar="N_OR_FILE", help="which of its scripts to run, or a file to run instead")
    add("--yes", action="store_true", help="install and run what was read, without asking")
    add("--dry-run", action="store_true", help="only show what was read")
    add("--json", dest="as_json", action="store_true", help="with --dry-run, show it as JSON")
    _options(add, (name for name in OPTIONS if name not in OF_OWN_WORKLOADS))
    _out(add)


def _rerun(add: Add) -> None:
    add("report", metavar="REPORT", help="a report.html that the kit wrote")
    add("--yes", action="store_true", help="install and run what it holds, without asking")
    add("--cwd", metavar="DIR", help="run here, and take from here the files and wheels that the report only names")
    _options(add, ("device", "budget"))
    _out(add)


def _run(add: Add) -> None:
    add("params", metavar="PARAMS", help="a params file, or the name of a shipped one such as convnext-quick")
    add("--dry-run", action="store_true", help="check the file and print its cells")
    add("--executor", choices=["local", "slurm"], default="local", help="where cells run")
    _out(add)


def _triage(add: Add) -> None:
    add("signal", metavar="SIGNAL", nargs="+", help="an issue's text, a regression YAML, or two metrics files")
    add("--list", dest="only_list", action="store_true", help="print the claims without measuring")
    add("--json", dest="as_json", action="store_true", help="with --list, print them as JSON")
    add("--baseline", metavar="VERSION", help="the torch release to compare with")
    add("--version", metavar="VERSION", help="the torch release under test")
    add("--python", metavar="X.Y", help="the Python of both sides")
    add("--only", action="append", metavar="TEXT", help="only tests with all these words; repeat for alternatives")
    add("--skip", action="append", metavar="TEXT", help="leave out tests with all these words")
    add("--min-delta", metavar="PERCENT", help="leave out smaller claims")
    add("--torchbench", metavar="DIR", help="a TorchBench checkout to take the models from")
    add("--batch-size", type=int, metavar="N", help="for model tests that name none (default: 2 on a CPU)")
    fixed = ("metric", "ranks", "lines", "replace", "once", "explain", "proof", *OF_OWN_WORKLOADS)
    _options(add, (name for name in OPTIONS if name not in fixed))
    _out(add)


def _report(add: Add) -> None:
    add("source", metavar="FOLDER_NOTEBOOK_OR_HTML", help="a run's folder, an executed notebook, or a report")
    add("--out", metavar="DIR", help="where to write (default: the run's folder, or a new one in outputs/)")


def _new(add: Add) -> None:
    add("name", metavar="NAME", help="makes notebooks/NAME.ipynb and params/NAME.yaml")
    add("--from", dest="script", metavar="SCRIPT", help="start from a reporter's script")
    add("--package", help="the package under test (default: from the script's imports)")
    add("--baseline", metavar="VERSION", help="its good release (default: the one before --version)")
    add("--version", metavar="VERSION", help="its suspect release (default: the newest)")
    _options(add, ("requirements", "lines"))


def _envs(add: Add) -> None:
    add("action", choices=["list", "prune"])
    add("--unused-days", type=float, default=0, metavar="N", help="prune only what was last used N days ago or more")


def _doctor(add: Add) -> None:
    add(
        "checks", metavar="CHECK", nargs="*", help="run only these, such as clock or gpu-wait (default: all that apply)"
    )
    add("--out", metavar="DIR", help="where doctor.txt goes (default: a new folder in outputs/)")


_COMMANDS = {
    "repro": ("go from a ticket as it was posted to a report", _repro),
    "rerun": ("repeat a run from its report, on the same packages", _rerun),
    "compare": ("measure a workload on two or more sides", _compare),
    "bisect": ("find the package, the first bad release or commit, or the fix", _bisect),
    "verify": ("say whether a fix removes a slowdown", _verify),
    "run": ("run a notebook over the matrix of a params file", _run),
    "triage": ("measure the claims of a TorchBench signal again", _triage),
    "report": ("render a report again from stored results", _report),
    "new": ("write a notebook and a params file for a new report", _new),
    "doctor": ("check that this machine can measure, and how finely", _doctor),
    "envs": ("list or prune the cached environments", _envs),
}
_OVERVIEW = """usage: kit COMMAND ...

Turn "it got slower after I upgraded" into a verdict, a cause and a report.

{}

For example: kit compare slow.py numpy==2.2.6 numpy==2.3.0
Exit status: 0 measured, 1 --check or --fail-on failed, 2 bad input, 3 something could not be run.
See kit COMMAND --help."""


def cell_help() -> str:
    parser = _Parser(
        usage="%%%%kit BASELINE CANDIDATE... [OPTION...]",
        description="Time the cell's last statement on each side. What comes before it is set-up.",
    )
    _options(parser.add_argument, (name for name in OPTIONS if name not in OF_OWN_WORKLOADS))
    _out(parser.add_argument)
    return parser.format_help()


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    if words[:1] == ["--version"]:
        import importlib.metadata

        print(importlib.metadata.version("perf-repro-kit"))
        raise SystemExit(0)
    if not words or words[0] in ("-h", "--help"):
        print(_OVERVIEW.format("\n".join(f"  {name:<9}{text}" for name, (text, _) in _COMMANDS.items())))
        raise SystemExit(0 if words else 2)
    command, *rest = words
    if command not in _COMMANDS:
        raise InputError(f"There is no command {command}. {suggest(command, _COMMANDS)}")
    extra: dict[str, Any] = {}
    if command in ("compare", "bisect", "verify") and "--" in rest:
        rest, extra = rest[: rest.index("--")], {"arguments": rest[rest.index("--") + 1 :]}
    description, define = _COMMANDS[command]
    parser = _Parser(prog=f"kit {command}", description=description.capitalize() + ".", allow_abbrev=False)
    has_command = any(word.partition("=")[0] == "--command" for word in rest)
    if has_command and command in ("compare", "bisect", "verify"):
        extra["file"] = None
    # A command line stands in place of FILE.
    define(lambda name, *more, **details: name in extra or parser.add_argument(name, *more, **details))
    options, unknown = parser.parse_known_intermixed_args(rest)
    if unknown and unknown[0].startswith("-"):
        flags = [flag for action in parser._actions for flag in action.option_strings]
        raise InputError(f"kit {command} has no option {unknown[0]}. {suggest(unknown[0], flags)}")
    if unknown:
        parser.error(f"{unknown[0]} is one argument too many")
    given: dict[str, Any] = vars(options) | extra
    if "check" in given:
        with frontend.using(frontend.Frontend("command")):
            given["fail_on"] = gate.outcomes(given.pop("check"), given["fail_on"])
    return command, given
