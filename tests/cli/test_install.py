"""What an install brings."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, command

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def has_jupyterlab(requirements):
    return any(each.startswith("jupyterlab") for each in requirements)


def test_jupyterlab_comes_with_the_extras_and_conda_but_not_the_base():
    extras = PROJECT["optional-dependencies"]
    assert not has_jupyterlab(PROJECT["dependencies"])
    assert has_jupyterlab(extras["lab"])
    assert has_jupyterlab(extras["ml"])
    assert "- jupyterlab\n" in (ROOT / "environment.yml").read_text()


@pytest.mark.heavy
def test_the_wheel_has_the_command_that_uvx_looks_for():
    assert command("uv", "build", "--wheel", "--out-dir", "dist", ROOT).returncode == 0
    # The dependencies are this interpreter's, which spares installing them again.
    [wheel] = Path("dist").glob("*.whl")
    installed = command("uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", "site", wheel)
    assert installed.returncode == 0, installed.stderr
    variables = os.environ | {"PYTHONPATH": "site"}
    printed = subprocess.check_output([f"site/bin/{PROJECT['name']}", "--help"], env=variables, text=True)
    assert "compare" in printed
