"""Compiled code is undone by its old build: one module, or a package that another pins."""

import sys
from pathlib import Path

import planted
import psutil
import pytest

import kit

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the real module is psutil's for Linux"),
    pytest.mark.usefixtures("few_restarts", "patient_proof"),
]

# A real compiled module, whose builds differ in the bytes at their end. The old one needs a library of its own.
SOURCE = f"""{planted.CLOCK}
    import pathlib
    from . import _psutil_linux as compiled

    IS_OLD = pathlib.Path(compiled.__file__).read_bytes().endswith(b"old")
    assert not IS_OLD or pathlib.Path(__path__[0], ".libs/libold-1a2b.so.3").exists()
"""


def proof(house, old, new):
    build = Path(psutil._psutil_linux.__file__).read_bytes()
    files = {"_psutil_linux.so": build + b"old", ".libs/libold-1a2b.so.3": b"", "unused.so": b"old"}
    planted.wheel(house, "7.0", SOURCE + old, files=files)
    planted.wheel(house, "8.0", SOURCE + new, files={"_psutil_linux.abi3.so": build + b"new", "unused.so": b"new"})
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", margin="50%")
    return result.main[0].proof, str(result)


def test_a_slower_build_is_the_cause(house):
    run = "\n    def run():\n        pause(0.01 if IS_OLD else 0.1)\n        return 1"
    found, text = proof(house, run, run)
    assert (found.status, found.undone, found.patch) == ("proven", ["toy._psutil_linux"], "")
    assert "The cause is a change in the compiled module toy._psutil_linux. Putting back its old build removes" in text


def test_a_build_that_old_code_needs_is_not_called_the_cause(house):
    run = "\n    def run():\n        pause({} if {} else None)\n        return 1"
    found, text = proof(house, run.format(0.01, "IS_OLD"), run.format(0.1, "not IS_OLD"))
    assert (found.status, found.patch) == ("proven", "")
    assert "The cause is a change to run in toy, or else in the compiled code of toy._psutil_linux." in text


def test_old_code_that_needs_the_old_build_is_cut_down_to_the_line_that_matters(house):
    run = "\n    def run():\n        pause({})\n        sum(range(200_000))\n        assert {}\n        return 1"
    found, _ = proof(house, run.format(0.01, "IS_OLD"), run.format(0.1, "not IS_OLD"))
    assert (found.status, found.undone) == ("proven", ["run"])
    assert "+    pause(0.01)\n" in found.patch
    assert "assert" not in "".join(line for line in found.patch.splitlines() if line[0] in "+-")


def test_a_package_is_swapped_though_another_checks_its_version(house):
    source = """
        import core
        WANTED = "{}"
        assert core.__version__ == WANTED
        run = core.run
    """
    for version, core in {"7.0": planted.FAST, "8.0": planted.SLOW}.items():
        planted.wheel(house, version, core, name="core")
        planted.wheel(house, version, source.format(version), requires=[f"core=={version}"])
    result = kit.compare("slow.py", "toy==7.0", "toy==8.0", margin="50%")
    assert (result.main[0].proof.status, result.main[0].proof.undone) == ("proven", ["core"])
    assert "Making toy use core 7.0 removes the slowdown" in str(result)
    assert "pin toy==7.0" in str(result)
