"""Run uv."""

import re
import subprocess
import urllib.parse
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from kit.base import commands
from kit.base.errors import RunError
from kit.envs import indexes, source_builds, uv_settings

COLOUR_VARIABLES = ("FORCE_COLOR", "CLICOLOR_FORCE", "CLICOLOR")


class InstallError(RunError):
    def __init__(self, message: str, log: str = "", advice: str = "") -> None:
        super().__init__(f"{message}. {advice}" if advice else message)
        self.cause, self.log, self.advice = message, log, advice


def run(arguments: Sequence[str | Path], **more_variables: str) -> subprocess.CompletedProcess[str]:
    """Run uv, and raise its own explanation if it fails."""
    variables = {name: value for name, value in uv_settings.variables().items() if name not in COLOUR_VARIABLES}
    if bundle := indexes.pip_options().get("cert"):
        variables.setdefault("SSL_CERT_FILE", bundle)
    command = [find_uv_bin(), "--color=never", "--no-progress", *map(str, arguments)]
    # Whoever asks for a build has announced it.
    watch = (lambda _: None) if arguments[0] == "build" else source_builds.Announcer()
    done = commands.run(command, variables | more_variables, watch=watch)
    if done.returncode:
        refused = refusal(done.stderr)
        advice = "Check your credentials for that index." if refused else ""
        raise InstallError(refused or _reason(done.stderr), done.stderr[-8000:], advice)
    return done


def refusal(log: str) -> str:
    """uv takes an index that refuses it for one without the package, and mentions the refusal only in a hint."""
    match = re.search(r"index URL \((\S+)\)[^.]*\b(40[13])\b", " ".join(log.split()))
    if not match:
        return ""
    address = urllib.parse.urlsplit(match[1].strip("`")).hostname
    return f"{address} refused the request with status {match[2]}"


def _reason(log: str) -> str:
    start = re.search(r"^\s*(error:|×)", log, re.MULTILINE)
    text = re.split(r"\n\s*\n|hint:", log[start.end() if start else 0 :])[0]
    return re.sub(r"(\s|[╰├│─▶]|cause:)+", " ", re.sub(r"\n\s*(cause:|[╰├]─▶)", ": ", text)).strip()[:600]
