"""A command line in place of a workload's file."""

import textwrap
import zipfile
from pathlib import Path

import planted
import pytest
from helpers import kit_command, leftovers, stored, wait_for, write

import kit

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("few_restarts")]
TRAIN = """
    import os, sys, time

    def step():
        pause(0.1 * float(sys.argv[1]) ** float(os.environ["POWER"]))

    while True:
        step()
"""


def leading(result):
    return [comparison for comparison in result.main if comparison.leads]


def test_a_modules_steps_are_timed_at_two_commits_and_bisected(house, monkeypatch):
    loop = "import json, time\nfor _ in iter(int, 1):\n    time.time()\n    pause(json.load(open('config.json')))\n"
    files = {"train.py": f"{textwrap.dedent(planted.CLOCK)}\n{loop}", "config.json": "0.1"}
    commits = [planted.commit("repo", change) for change in (files, {}, {"config.json": "0.5"}, {})]
    monkeypatch.chdir("repo")
    done = kit_command("bisect", "--command", "python -m train", f".@{commits[0]}", ".@HEAD", "--out", "../out")
    assert stored("../out")["bisect"]["first_bad"] == commits[2], done.stdout
    assert "5.0× slower" in done.stdout
    assert "The cause is a change to config.json" in done.stdout
    assert wait_for(lambda: not leftovers())


def test_a_parameter_stands_in_the_command_and_can_be_swept():
    write("train.py", planted.beside(TRAIN))
    options = {"command": "PYTHONPATH=. python train.py {size}", "step": "train:step", "sweep": {"size": [2, 4]}}
    result = kit.compare("POWER=1", "POWER=2", explain=False, **options)
    assert [(c.case["size"], round(c.ratio)) for c in leading(result)] == [(2, 2), (4, 4)]
    assert result.plan.command.startswith("kit compare POWER=1 POWER=2 --command ")


def test_the_peak_is_that_of_the_whole_process_tree():
    hold = """
        import os, pathlib, sys, time
        held = b"x" * (int(os.environ["MIB"]) << 20)
        pathlib.Path(os.environ["TMPDIR"], sys.argv[1]).touch()
        while not pathlib.Path(os.environ["TMPDIR"], sys.argv[2]).exists():
            time.sleep(0.01)
        time.sleep(0.5)
    """
    write("hold.py", hold)
    command = "python hold.py a b & python hold.py b a; wait"
    [comparison] = kit.compare(None, "MIB=20", "MIB=120", command=command, metric="host_memory", explain=False).main
    assert comparison.verdict == "regressed"
    assert comparison.deciding.candidate - comparison.deciding.baseline == pytest.approx(200, rel=0.1)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-program", "exited with status 127: .*no-such-program: .*not found"),
        ("python -c 'int(\"x\")'", "exited with status 1: ValueError: invalid literal"),
        ("python -m absent", "exited with status 1: .*No module named absent"),
    ],
)
def test_a_command_that_fails_names_the_cause(command, cause):
    with pytest.raises(kit.RunError, match=cause):
        kit.compare("A=1", "A=2", command=command, check=True)


def test_a_packages_command_runs_on_the_sides_own_python(house):
    source = "import toy\ndef main():\n    while True:\n        toy.run()\n"
    planted.wheel(house, "1.0", source, "tool")
    with zipfile.ZipFile(house / "tool-1.0-py3-none-any.whl", "a") as archive:
        archive.writestr("tool-1.0.dist-info/entry_points.txt", "[console_scripts]\nrun-toy = tool:main\n")
    result = kit.compare("toy==1.0", "toy==2.0", command="run-toy", step="toy:run", requirements="tool", proof=False)
    assert leading(result)[0].ratio == pytest.approx(5, rel=0.1)
    assert leading(result)[0].imported["candidate"]["toy"].version == "2.0"


@pytest.mark.slow
def test_torchrun():
    script = """
        import os, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        while True:
            time.sleep(0.02 * float(os.environ["FACTOR"]) * dist.get_rank())
            model(torch.ones(4)).sum().backward()
            optimizer.step()
    """
    Path("train.py").write_text("import time" + textwrap.dedent(script))
    command = (
        "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1 train.py"
    )
    result = kit.compare("FACTOR=1 packaging", "FACTOR=5 packaging", command=command, explain=False)
    assert leading(result)[0].ratio == pytest.approx(5, rel=0.25)
    assert wait_for(lambda: not leftovers())


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"command": "python 'a"}, "no closing quotation"), ({"command": "x", "lines": "1-2"}, "no lines to time")],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(kit.InputError, match=cause):
        kit.plan("A=1", "A=2", **options)
