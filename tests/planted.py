"""Tiny packages with a regression planted in them."""

import contextlib
import functools
import http.server
import pathlib
import subprocess
import textwrap
import threading
import zipfile

# A package that computes, on a clock of its own: `pause` moves the clock that the kit reads in the worker, and takes
# no time. It is measured by the default method, and no load on the machine can change its ratio.
CLOCK = """
    import time

    if not hasattr(time, "skipped"):
        time.skipped = 0.0
        time.perf_counter = lambda clock=time.perf_counter: clock() + time.skipped

    def pause(seconds):
        time.skipped += seconds
"""
# For a script that measures in its own process: time passes only as it sleeps, and a little with each look at it.
SLEEPLESS = """
def stop_sleeping():
    import time

    now = [time.monotonic()]

    def sleep(seconds):
        now[0] += seconds

    time.sleep = sleep
    time.monotonic = time.perf_counter = lambda: sleep(1e-6) or now[0]
"""
FAST = f"""{CLOCK}
    def run():
        pause(0.004)
        return [1, 2, 3]
"""
SLOW = FAST.replace("pause(0.004)", "pause(0.004 * 5)")
WORKLOAD = "import toy\n\ndef work():\n    return toy.run()\n"


def beside(workload):
    """Return a workload that can call `pause`, to be written to the current folder."""
    pathlib.Path("fake_clock.py").write_text(textwrap.dedent(CLOCK))
    return f"from fake_clock import pause\n{textwrap.dedent(workload)}"


def _as_stored(content):
    return content if isinstance(content, bytes) else textwrap.dedent(content)


def wheel(folder, version, source, name="toy", requires=(), files=None):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    contents = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n{textwrap.dedent(source)}",
        **{f"{name}/{file}": _as_stored(text) for file, text in (files or {}).items()},
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*contents, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in contents.items():
            archive.writestr(file, text)
    return path


# A build backend that needs nothing installed, so that fifty commits build quickly and offline.
BACKEND = """
import pathlib, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(pathlib.Path(folder, "toy-1.0-py3-none-any.whl"), "w") as archive:
        archive.write("toy.py")
        archive.writestr("toy-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: toy\\nVersion: 1.0\\n")
        archive.writestr("toy-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr("toy-1.0.dist-info/RECORD", "toy.py,,\\n")
    return "toy-1.0-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(folder, files, message="Change"):
    """Write these files, or delete those that are None, and return the new commit."""
    folder = pathlib.Path(folder)
    if not (folder / ".git").exists():
        folder.mkdir(exist_ok=True)
        git(folder, "init", "-q")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message, "--allow-empty")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, count, first_slow, broken=()):
    """Return the commits of a new repository, oldest first."""
    folder.mkdir()
    git(folder, "init", "-q")
    (folder / "pyproject.toml").write_text(PYPROJECT)
    commits = []
    for number in range(count):
        (folder / "backend.py").write_text("raise SystemExit('broken')" if number in broken else BACKEND)
        (folder / "toy.py").write_text(f"# {number}\n" + textwrap.dedent(SLOW if number >= first_slow else FAST))
        git(folder, "add", "-A")
        git(folder, "commit", "-qm", f"Change {number}")
        commits.append(git(folder, "rev-parse", "HEAD"))
    return commits


@contextlib.contextmanager
def served_index(folder, name="toy", yanked=()):
    """Serve the wheels in `folder/name` as an index on loopback, and yield its URL."""
    links = [
        f'<a href="{path.name}"{" data-yanked" * any(f"-{v}-" in path.name for v in yanked)}>{path.name}</a>'
        for path in sorted((folder / name).glob("*.whl"))
    ]
    (folder / name / "index.html").write_text(f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with serving(functools.partial(Quiet, directory=folder)) as url:
        yield url


@contextlib.contextmanager
def serving(handler):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
