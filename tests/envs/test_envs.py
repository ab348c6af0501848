import contextlib
import http.server
import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import planted
import pytest
from helpers import kit_command, start_kit, stored, write

import kit
from kit.api import FEATURES
from kit.base import locks
from kit.engine import machine
from kit.envs import cache, host, uv
from kit.model.comparison import Failure
from kit.pipeline import advice


def prepared(*sides, held=None, **options):
    with FEATURES.environments() as own:
        return (held or own).prepare(kit.plan("slow.py", *sides, **options).steps[0])


def packages(side):
    return side.record.packages


def test_torch_is_borrowed_and_nothing_else_leaks_in(house):
    planted.wheel(house, "3.0", planted.FAST, requires=["torch"])
    sides = prepared("toy==1.0", "toy==3.0")
    assert list(packages(sides["baseline"])) == ["toy"]
    side = sides["candidate"]
    assert packages(side)["torch"] == importlib.metadata.version("torch")
    assert "torch" in side.record.borrowed
    assert not {"torchvision", "transformers", "pytest"} & set(packages(side))
    assert Path(side.search_path[0], "torch").is_symlink()


def test_a_second_use_runs_no_installer(house, monkeypatch):
    first = prepared("toy==1.0", "toy==2.0")
    monkeypatch.setattr(uv, "run", lambda *_: pytest.fail("uv was run"))
    assert prepared("toy==1.0", "toy==2.0")["candidate"].python == first["candidate"].python


def test_the_rest_is_held_equal_and_a_pin_overrides(house):
    for version in ("1.0", "2.0", "3.0"):
        planted.wheel(house, version, "", name="dep")
    planted.wheel(house, "4.0", planted.FAST, requires=["dep"])
    planted.wheel(house, "5.0", planted.FAST, requires=["dep<3"])
    assert [packages(side)["dep"] for side in prepared("toy==4.0", "toy==5.0").values()] == ["2.0", "2.0"]
    forced = prepared("toy==5.0", "toy==5.0 dep==3.0")["candidate"]
    assert (packages(forced)["dep"], forced.record.overridden) == ("3.0", ["dep"])


def test_a_rebuilt_wheel_is_not_taken_from_the_cache(house):
    for side in ("toy==1.0", str(house / "toy-1.0-py3-none-any.whl")):
        for text in ("first", "second"):
            planted.wheel(house, "1.0", f"# {text}")
            found = prepared(side, "toy==2.0", wheelhouse=house)["baseline"]
            assert text in Path(found.search_path[0], "toy/__init__.py").read_text()


def test_host_with_a_change_keeps_the_hosts_versions(house):
    write("slow.py", "import toy, yaml\nwork = toy.run")
    sides = prepared("host", "host toy==2.0")
    assert sides["baseline"].record.borrowed == ["pyyaml"]
    assert prepared("host", "toy==2.0")["baseline"].python == Path(sys.executable)
    assert packages(sides["candidate"]) == {"pyyaml": importlib.metadata.version("pyyaml"), "toy": "2.0"}


def test_a_checkout_is_built_with_its_uncommitted_changes(house, tmp_path):
    planted.repository(tmp_path / "repo", 1, first_slow=9)
    write("repo/toy.py", "EDITED = True")
    sides = [prepared("toy==1.0", side)["candidate"] for side in ("repo@HEAD", "./repo")]
    assert ["EDITED" in Path(side.search_path[0], "toy.py").read_text() for side in sides] == [False, True]
    assert planted.git(tmp_path / "repo", "status", "--short", "--ignored") == "M toy.py"


@pytest.mark.parametrize(("given", "meant"), [(1.1, "1.1.0"), (2, "2.0.0"), ("v1.0", "1.0"), ("latest", "4.50.0")])
def test_versions_that_mean_one_release(house, given, meant):
    for version in ("4.5.0", "4.50.0"):
        planted.wheel(house, version, "")
    assert kit.release("toy", given) == meant
    with pytest.raises(kit.InputError, match=r"4\.5\.0 or 4\.50\.0"):
        kit.release("toy", 4.50)


@pytest.mark.heavy
def test_old_code_that_fails_gets_a_date():
    write("slow.py", "import packaging\nwork = list")
    step = kit.plan("slow.py", "packaging==23.0", "packaging==23.1").steps[0]
    failure = Failure(side="baseline", kind="error", cause="", in_library=True)
    with FEATURES.environments() as environments:
        assert "as_of='2023-04-12'" in advice.advise(failure, step, environments)
    assert packages(prepared("packaging", "host", as_of="2023-04-12")["baseline"]) == {"packaging": "23.1"}


def test_a_half_built_environment_is_rebuilt(house):
    side = prepared("toy==1.0", "toy==2.0")["baseline"]
    (side.python.parent.parent / cache.MARKER).unlink()
    shutil.rmtree(Path(side.search_path[0], "toy"))
    assert Path(prepared("toy==1.0", "toy==2.0")["baseline"].search_path[0], "toy").is_dir()


def test_a_changed_host_package_gives_a_new_environment(house, tmp_path, monkeypatch):
    site = tmp_path / "site"
    monkeypatch.syspath_prepend(site)
    found = []
    for version in ("1.0+vendor", "1.1+vendor"):
        shutil.rmtree(site, ignore_errors=True)
        shutil.unpack_archive(planted.wheel(tmp_path / "built", version, "", name="fused"), site, "zip")
        os.utime(site, (len(found), len(found)))
        found.append(packages(prepared("toy==1.0", "toy==2.0", borrow="fused")["baseline"])["fused"])
    assert found == ["1.0+vendor", "1.1+vendor"]


def test_prune_spares_the_host_and_what_is_in_use(house, tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", str(tmp_path / "cache"))
    unused = prepared("toy==1.1", "toy==1.1", borrow="packaging")["baseline"]
    with FEATURES.environments() as held:
        used = prepared("toy==1.0", "toy==1.0", held=held)["baseline"]
        assert kit_command("envs", "list").stdout.count("in use") == 1
        assert "Removed 1 environment," in kit_command("envs", "prune").stdout
    assert used.python.exists()
    assert not unused.python.exists()
    assert Path(host.distributions()["packaging"].locate_file("packaging/version.py")).exists()


def test_two_runs_share_a_cache_and_take_turns(house, tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", str(tmp_path / "cache"))
    write("slow.py", "import sys, toy\ndef work():\n    toy.run()\n    print(sys.argv[1], file=open('log', 'a'))")
    words = ["compare", "slow.py", "toy==1.0", "toy==2.0", "--no-explain", "--out"]
    runs = [start_kit(*words, name, "--", name) for name in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert [stored(name)["comparisons"][0]["verdict"] for name in "ab"] == ["regressed"] * 2
    calls = Path("log").read_text().split()
    assert calls in (sorted(calls), sorted(calls, reverse=True))


def test_the_oldest_python(house):
    with contextlib.suppress(uv.InstallError, subprocess.SubprocessError):
        from kit.envs.pythons import find

        find("3.9")
        result = kit.compare("slow.py", "toy==1.0 python==3.9", "toy==2.0 python==3.9")
        assert {side.python[:4] for side in result.environments.values()} == {"3.9."}
        assert result.verdict == "regressed"
        return
    pytest.skip("Python 3.9 is not installed and cannot be fetched")


@pytest.mark.parametrize(
    "files",
    [
        {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "15", "cpu/cpu.cfs_period_us": "10"},
    ],
)
def test_cpu_quota_in_both_cgroup_versions(tmp_path, files):
    for name, text in files.items():
        write(name, text)
    assert machine.cpu_quota(tmp_path, "0::/a/b") == 1.5


def test_torch_and_torchvision_are_of_one_build(house):
    for version in ("0.1", "0.1+cpu"):
        planted.wheel(house, version, "", name="torch")
    planted.wheel(house, "0.1", "", name="torchvision", requires=["torch==0.1"])
    sides = prepared("torch==0.1", "torch==0.1 torchvision==0.1")
    assert (packages(sides["baseline"])["torch"], packages(sides["candidate"])["torch"]) == ("0.1+cpu", "0.1")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", '[tool.uv]\noverride-dependencies = ["toy==1.1"]'),
        ("pyproject.toml", "[tool.uv.pip]\ngenerate-hashes = true"),
        ("uv.toml", 'required-version = "==0.0.1"\nconstraint-dependencies = ["toy<2"]'),
    ],
)
def test_a_projects_uv_settings_do_not_change_a_side(house, monkeypatch, file, text):
    write(file, text)
    monkeypatch.setenv("UV_OVERRIDE", write("overrides.txt", "toy==1.1"))
    assert [packages(side)["toy"] for side in prepared("toy==1.0", "toy==2.0").values()] == ["1.0", "2.0"]


@pytest.mark.parametrize("default", ["true", "false"])
def test_a_projects_index_is_used(house, tmp_path, monkeypatch, default):
    planted.wheel(tmp_path / "index/toy", "7.0", planted.FAST)
    monkeypatch.delenv("PIP_NO_INDEX")
    with planted.served_index(tmp_path / "index") as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/empty")
        write("pyproject.toml", f'[[tool.uv.index]]\nname = "own"\nurl = "{url}"\ndefault = {default}')
        assert kit.release("toy", "latest") == "7.0"
        assert packages(prepared("toy==1.0", "toy==7.0")["candidate"]) == {"toy": "7.0"}


def test_a_labelled_build_from_an_index_without_dates_gets_past_as_of(house, tmp_path, monkeypatch):
    planted.wheel(tmp_path / "index/toy", "7.0+cu118", planted.FAST)
    monkeypatch.delenv("PIP_NO_INDEX")
    with planted.served_index(tmp_path / "index") as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/empty")
        sides = prepared("toy==7.0+cu118", "toy==7.0+cu118", index=url, as_of="2023-10-01")
    assert packages(sides["candidate"]) == {"toy": "7.0+cu118"}


def test_an_index_that_refuses_is_not_blamed_on_spelling_alone(house, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    monkeypatch.delenv("PIP_NO_INDEX")
    with planted.serving(Refusing) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        with pytest.raises(kit.InputError, match=r"status 403\. Check your credentials"):
            kit.release("toy", "latest")
        with pytest.raises(kit.InputError, match=r"status 403\. Check your credentials"):
            prepared("private==1.0", "private==2.0")


def test_builds_of_torch_for_two_cudas_are_told_apart(house):
    for version, runtime, cuda in (("0.1", "nvidia_cuda_runtime_cu12", "12.8"), ("0.2", "nvidia_cuda_runtime", "13.0")):
        planted.wheel(house, cuda, "", name=runtime)
        planted.wheel(house, version, "", name="torch", requires=[runtime])
    [found] = kit.compare(write("w.py", "work = list"), "torch==0.1", "torch==0.2", budget=0.01).main
    assert any("(CUDA 12 and CUDA 13)" in warning for warning in found.warnings)


def test_a_pin_that_the_resolver_did_not_keep_is_a_failure(house, monkeypatch):
    monkeypatch.setattr(uv, "run", lambda _: subprocess.CompletedProcess([], 0, "toy==1.1\n", ""))
    [found] = kit.compare("slow.py", "toy==1.0", "toy==2.0").main
    assert (found.verdict, found.failure.cause) == ("failed", "toy==1.0 was asked for, and uv chose toy==1.1")


def test_a_cache_path_may_be_relative(house, tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", f"../{tmp_path.name}/cache")
    assert kit.compare("slow.py", "toy==1.0", "toy==2.0", budget=0.1).main[0].pairs


def test_the_machines_lock_is_open_to_other_users_under_any_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_LOCK", str(tmp_path / "lock"))
    usual = os.umask(0o077)
    try:
        with locks.machine():
            assert (tmp_path / "lock").stat().st_mode & 0o777 == 0o666
    finally:
        os.umask(usual)


def test_a_file_that_environments_share_counts_once(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_CACHE", str(tmp_path / "cache"))
    large = write("large", "x" * (3 << 20))
    for name in ("one", "two"):
        (folder := tmp_path / "cache/envs" / name).mkdir(parents=True)
        os.link(large, folder / "large")
    assert "2 environments, 3 MiB" in kit_command("envs", "list").stdout
