import json
import os
import subprocess
import sys
import time

import psutil
import pytest
from slurm_cluster import REASON, available, running_cluster

from kit.base.errors import RunError
from kit.notebook.matrix.slurm import run_on_slurm
from kit.notebook.matrix.slurm_options import SlurmOptions

SHARED = SlurmOptions(exclusive=False)


@pytest.fixture(scope="module")
def cluster_variables(tmp_path_factory):
    if not available():
        pytest.skip(REASON)
    with running_cluster(tmp_path_factory.mktemp("slurm")) as variables:
        yield variables


@pytest.fixture
def cluster(cluster_variables, monkeypatch, tmp_path):
    for name, value in cluster_variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    yield
    assert slurm("squeue", "--noheader", "--partition=test") == ""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mes résultats"


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def shell(script):
    return ["sh", "-c", script]


def ignore(name, state):
    pass


def written(path):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.read_text().endswith("\n")):
        assert time.monotonic() < deadline, f"{path} was never written"
        time.sleep(0.05)
    return path.read_text()


def job_id(folder, name):
    records = (json.loads(path.read_text()) for path in folder.glob("*.json"))
    return next(record["id"] for record in records if record["name"] == name)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.heavy
def test_a_cancelled_job_is_noticed_and_ends_while_the_others_finish(cluster, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("GREETING", "hello")
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "77")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    stubborn = "trap '' TERM; (setsid sleep 300 & echo $! $$ > pids); exec sleep 300"
    commands = {"doomed": shell(stubborn), "fine": shell("echo $GREETING > said"), "a/b c": shell("exit 3")}
    states = {name: [] for name in commands}

    def on_change(name, state):
        states[name].append(state)
        if (name, state) == ("doomed", "running"):
            written(tmp_path / "pids")
            slurm("scancel", job_id(folder, name))

    outcomes = run_on_slurm(commands, SHARED, folder, on_change)

    assert "was cancelled. Its log is" in outcomes.pop("doomed")
    assert outcomes == {"fine": None, "a/b c": None}
    assert states == {name: ["queued", "running", "ended"] for name in commands}
    assert (tmp_path / "said").read_text() == "hello\n"
    assert not any(alive(pid) for pid in written(tmp_path / "pids").split())


@pytest.mark.heavy
def test_a_second_signal_does_not_skip_the_clean_up(tmp_path):
    command = shell("(setsid sleep 300 & echo $! > pids); exec sleep 300")
    program = f"from kit.notebook.matrix.slurm_job import run_command; run_command({command!r}, '.', 'marker')"
    with subprocess.Popen([sys.executable, "-c", program]) as job:
        orphan = written(tmp_path / "pids")
        while job.poll() is None:
            job.terminate()
    assert not alive(orphan)


@pytest.mark.heavy
def test_options_and_the_cap_are_kept(cluster, folder):
    options = SlurmOptions(partition="test", account="lab", cpus=2, memory="100M", time=7, max_parallel=1)
    events = []
    commands = {"one": ["true"], "two": ["no-such-program"]}

    outcomes = run_on_slurm(commands, options, folder, lambda *event: events.append(event))

    assert events.index(("one", "ended")) < events.index(("two", "queued"))
    assert outcomes["one"] is None
    assert "failed before its command could finish" in outcomes["two"]
    job = set(slurm("scontrol", "show", "job", job_id(folder, "one")).split())
    assert {"Account=lab", "CPUs/Task=2", "MinMemoryNode=100M", "TimeLimit=00:07:00", "NumCPUs=4"} <= job


@pytest.mark.heavy
def test_a_second_call_takes_over_the_job_of_a_killed_caller(cluster, folder, tmp_path):
    commands = {"cell": shell("echo started >> starts; until [ -e go ]; do sleep 0.1; done")}
    program = (
        "from pathlib import Path; from kit.notebook.matrix.slurm import run_on_slurm, SlurmOptions; "
        f"run_on_slurm({commands!r}, SlurmOptions(), Path({str(folder)!r}), print)"
    )
    with subprocess.Popen([sys.executable, "-c", program]) as caller:
        try:
            written(tmp_path / "starts")
        finally:
            caller.kill()

    assert run_on_slurm(commands, SHARED, folder, lambda *_: (tmp_path / "go").touch()) == {"cell": None}
    assert (tmp_path / "starts").read_text() == "started\n"


@pytest.mark.heavy
def test_ctrl_c_cancels_the_jobs_and_the_next_call_submits_again(cluster, folder, tmp_path):
    def interrupt(name, state):
        if state == "running":
            written(tmp_path / "pid")
            raise KeyboardInterrupt

    commands = {"running": shell("echo $$ > pid; exec sleep 300"), "queued": ["sleep", "300"]}
    with pytest.raises(KeyboardInterrupt):
        run_on_slurm(commands, SlurmOptions(), folder, interrupt)

    assert not alive(written(tmp_path / "pid"))
    assert run_on_slurm({"running": ["touch", "again"]}, SHARED, folder, ignore) == {"running": None}
    assert (tmp_path / "again").exists()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"partition": "absent"}, "(?s)refused the job for cell.*[Ii]nvalid partition"),
        ({"gpus": "1"}, "refused the job for cell"),
        ({"time": 500}, "never start.*PartitionTimeLimit"),
    ],
)
def test_a_job_that_cannot_run_is_an_error(cluster, folder, change, message):
    with pytest.raises(RunError, match=message):
        run_on_slurm({"cell": ["true"]}, SHARED.model_copy(update=change), folder, ignore)


def test_the_cluster_listens_on_loopback_only(cluster):
    folder = os.path.dirname(os.environ["SLURM_CONF"])
    daemons = [p for p in psutil.process_iter(["cmdline"]) if f"{folder}/" in " ".join(p.info["cmdline"] or ())]
    sockets = [socket for daemon in daemons for socket in psutil.net_connections() if socket.pid == daemon.pid]
    assert [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN] == ["127.0.0.1"] * 2


def test_without_slurm_nothing_runs_locally(monkeypatch, tmp_path, folder):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RunError, match="sbatch is not on the PATH"):
        run_on_slurm({"cell": [sys.executable, "-c", ""]}, SHARED, folder, ignore)
    assert not folder.exists()
