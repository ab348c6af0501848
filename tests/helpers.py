"""Running the product as a user does, and watching its processes."""

import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from kit import api, cli
from kit.pipeline import publishing

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parent.parent


def write(name, source):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"))
    return str(path)


def command(program, *words, timeout=600):
    return subprocess.run([BIN / program, *map(str, words)], capture_output=True, text=True, timeout=timeout)


def kit_command(*words):
    return command("kit", *words)


def kit_here(*words):
    """Like `kit_command`, but in this process, which saves a second or two of imports."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = cli.main(list(map(str, words)))
    if status == 130:
        # The kit has caught a Ctrl-C that was meant for pytest.
        raise KeyboardInterrupt
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def start_kit(*words):
    # If the tests run as a shell's background job, they ignore SIGINT, and the kit would inherit that.
    return subprocess.Popen(
        [BIN / "kit", *map(str, words)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def stored(folder="out"):
    return json.loads(Path(folder, "result.json").read_text())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, LookupError, psutil.NoSuchProcess):
            if found := condition():
                return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


def leftovers(naming=""):
    """Return the live processes that this test started, at any remove, with `naming` in their command line."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("TEST_MARK") == os.environ["TEST_MARK"]:
                found += [process] if naming in " ".join(process.cmdline()) else []
    return found


def prepare(baseline, candidate, **options):
    """Build two sides for slow.py, and return them."""
    with api.FEATURES.environments() as environments:
        return environments.prepare(api.plan("slow.py", baseline, candidate, **options).steps[0])


def publish(result, folder):
    return api.Result.of(publishing.publish(result, Path(folder), api.FEATURES.sections))


def answer(result, question):
    return dict(api.view_of(result).questions).get(question, "")
