"""`kit doctor`, on the CPU and on a simulated GPU."""

import random
import re
from pathlib import Path

import pytest
import simulated
from helpers import kit_command, kit_here, write

from kit.cli.doctor import cpu_checks, gpu_checks
from kit.cli.doctor.harness import Harness

# A real sleep ends late by as much as the load decides. The fixture's moves both clocks instead.
PUNCTUAL = """
import sys, time

skipped = [0.0]

def sleep(seconds, real=time.sleep):
    if sys._getframe(1).f_code.co_filename.endswith("kit_fixture.py"):
        skipped[0] += seconds
    else:
        real(seconds)

time.sleep = sleep
time.perf_counter = time.monotonic = lambda real=time.monotonic: real() + skipped[0]
"""


@pytest.mark.heavy
def test_it_passes_and_leaves_a_file_for_a_ticket(monkeypatch):
    # The checks of small changes need the machine to themselves, so the benchmarks run those.
    done = kit_command("doctor", "memory", "cause", "killed", "--out", "out")
    text = Path("out/doctor.txt").read_text()
    assert done.returncode == 0, done.stdout
    assert text in done.stdout, done.stdout
    assert re.findall(r"(?m)^pass  (\w+)", text) == ["memory", "cause", "killed"]
    assert "CPU: " in text
    assert "Python 3." in text
    assert str(Path.home()) not in text


@pytest.mark.heavy
def test_it_fails_when_the_timer_is_broken(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(write("sound/sitecustomize.py", PUNCTUAL)).parent.absolute()))
    assert kit_here("doctor", "clock").returncode == 0
    write("broken/sitecustomize.py", f"{PUNCTUAL}time.perf_counter = lambda: time.monotonic() / 2")
    monkeypatch.setenv("PYTHONPATH", str(Path("broken").absolute()))
    done = kit_here("doctor", "clock")
    assert done.returncode == 1
    assert "FAIL  clock" in done.stdout
    assert "Failed: clock." in done.stdout


@pytest.mark.heavy
def test_a_check_that_does_not_exist_or_cannot_run_is_no_pass(monkeypatch):
    done = kit_here("doctor", "clok")
    assert done.returncode == 2
    assert "Did you mean clock?" in done.stderr
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert kit_command("doctor", "gpu-wait").returncode == 1


def test_a_noisier_machine_resolves_less():
    texts = [cpu_checks.resolution(simulated.decided(random.Random(0), 1, noise=noise)) for noise in (0.005, 0.05)]
    quiet, noisy = (float(re.search(r"([\d.]+)%", text)[1]) for text in texts)
    assert 0 < 3 * quiet < noisy


@pytest.mark.slow
@pytest.mark.parametrize("check", [gpu_checks.compiled, gpu_checks.ranks])
def test_the_plants_that_the_simulated_gpu_lacks_run_on_real_torch(check, tmp_path):
    assert check(Harness(tmp_path, "cpu", "on_gpu.py")).passed


@pytest.mark.heavy
def test_the_doctor_passes_on_a_healthy_card(cards):
    done = kit_command("doctor", "gpu-cause", "gpu-memory", "gpu-rounding", "gpu-killed")
    assert (done.returncode, done.stdout.count("\npass  ")) == (0, 4), done.stdout
    assert "GPU: Simulated GPU, driver 580.1" in done.stdout


@pytest.mark.heavy
def test_the_doctor_fails_where_torch_cannot_use_the_card(cards):
    cards(driver="550.54")
    done = kit_command("doctor", "gpu-kernel")
    assert done.returncode == 1
    assert "FAIL  gpu" in done.stdout
    assert "too old" in done.stdout
