"""Record what a release stores, for `test_released_results.py`.

Run it in an empty folder, with the release's unpacked source and its `tests/` on PYTHONPATH:

    python record.py DESTINATION

A release's files are recorded once and never again: they stand for the results that its users keep.
"""

import base64
import gzip
import os
import re
import signal
import sys
from pathlib import Path

import planted
from helpers import BIN, command, kit_command, start_kit, stored, wait_for, write

import kit

RELEASE = Path(kit.__file__).parent.parent
EXAMPLES = {"qwen_processor": "qwen_processor", "triage": "triage-models-1666"}
SIZED = """
    import toy

    def setup(size: int = 1):
        if size == 3:
            raise NotImplementedError("three does not apply")
        return lambda: [toy.run() for _ in range(size)]
"""


def plant():
    changed = planted.SLOW.replace("[1, 2, 3]", "[1, 2, 4]")
    broken = "def run():\n    raise ValueError('planted')"
    releases = {"1.0": planted.FAST, "1.1": planted.FAST, "2.0": changed, "2.1": changed, "3.0": broken}
    for version, source in releases.items():
        planted.wheel(Path("house"), version, source)
    write("slow.py", planted.WORKLOAD)
    os.environ.update(PIP_CONFIG_FILE=os.devnull, PIP_NO_INDEX="1", PIP_FIND_LINKS=os.path.abspath("house"))
    os.environ.update(KIT_CACHE=os.path.abspath("cache"), PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}")


def measure():
    kit_command("compare", "slow.py", "toy==1.0", "toy==2.0", "--out", "comparison")
    kit_command("compare", "slow.py", "toy==1.0", "toy==3.0", "--out", "failed")
    kit_command("bisect", "slow.py", "toy==1.0", "toy==2.1", "--out", "bisection")
    kit.compare(write("sized.py", SIZED), "toy==1.0", "toy==2.0", cases=[{"size": n} for n in (1, 2, 3)], out="sweep")

    running = start_kit("compare", "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--out", "interrupted")
    wait_for(lambda: stored("interrupted")["comparisons"][0]["pairs"])
    running.send_signal(signal.SIGINT)
    running.wait()

    kit_command("new", "toy", "--from", "slow.py", "--baseline", "1.0", "--version", "2.0")
    command("papermill", "notebooks/toy.ipynb", "executed.ipynb", "-p", "out", "notebook").check_returncode()
    write("matrix.yaml", "notebook: notebooks/toy.ipynb\nparameters: {budget: 8}\nmatrix: {version: [1.1, 2.0]}")
    kit_command("run", "matrix.yaml", "--out", "matrix").check_returncode()


def unpack_examples():
    for name, example in EXAMPLES.items():
        page = (RELEASE / f"outputs/examples/{example}.html").read_text()
        data = base64.b64decode(re.search(r'id="result-data"[^>]*base64,([^"]+)"', page)[1])
        Path(name).mkdir()
        Path(name, "result.json").write_bytes(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
        kit_command("report", name).check_returncode()


def keep(destination):
    patterns = ("*/result.json", "*/*.csv", "*/metrics-*.json", "comparison/report.html", "executed.ipynb")
    for path in (path for pattern in patterns for path in Path().glob(pattern)):
        target = destination / "results" / f"{path}.gz"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(gzip.compress(path.read_bytes(), mtime=0))


if __name__ == "__main__":
    plant()
    measure()
    unpack_examples()
    keep(Path(sys.argv[1]))
