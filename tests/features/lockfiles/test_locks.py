"""Lock files and private indexes, with real uv and indexes on the loopback address."""

import base64
import contextlib
import functools
import hashlib
import http.server
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import planted
import pytest
from helpers import command, prepare, write

import kit
from kit.api import FEATURES
from kit.envs import uv
from kit.envs.indexes import Indexes
from kit.envs.prepared import SideError
from kit.envs.releases import releases
from kit.model.settings import Settings

CONFLICTING = """
    [project.optional-dependencies]
    cpu = ["toy=={}"]
    cuda = ["toy=={}"]
    docs = ["lib==1.0"]
    [tool.uv]
    conflicts = [[{{ extra = "cpu" }}, {{ extra = "cuda" }}]]
"""


@contextlib.contextmanager
def index(folder, password=None, absent=404):
    """Serve wheels as an index that keeps the paths it was asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            asked.append(self.path)
            expected = "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
            if password and self.headers.get("Authorization") != expected:
                return self.send_error(401)
            return super().send_head() if os.path.exists(self.translate_path(self.path)) else self.send_error(absent)

        def log_message(self, *_):
            pass

    def add(name, version, source="", python="", **more):
        path = planted.wheel(folder / name, version, source, name=name, **more)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with (folder / name / "index.html").open("a") as page:
            page.write(
                f'<a href="{path.name}#sha256={digest}" data-requires-python="{python or ">=3"}">{path.name}</a>'
            )
        return f'{{url = "{url}/{name}/{path.name}", hashes = {{sha256 = "{digest}"}}}}'

    folder.mkdir()
    with planted.serving(functools.partial(Handler, directory=folder)) as url:
        yield SimpleNamespace(url=url, asked=asked, add=add)


@pytest.fixture
def public(tmp_path, monkeypatch):
    """The default index, for the kit and for uv."""
    write("slow.py", planted.WORKLOAD)
    with index(tmp_path / "public") as served:
        for version in ("1.0", "1.1", "1.2", "1.3", "2.0"):
            served.add("toy", version, planted.FAST)
        for version in ("1.0", "2.0"):
            served.add("lib", version)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
        monkeypatch.setenv("UV_DEFAULT_INDEX", served.url)
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        yield served


@pytest.fixture
def private(tmp_path, monkeypatch, public):
    """An index with a password. The public one has a stranger's package under the same name."""
    public.add("secret", "1.0", "OWNER = 'stranger'")
    public.add("secret", "9.0", "OWNER = 'stranger'")
    with index(tmp_path / "private", password="made-up") as served:
        for version in ("1.0", "1.1"):
            served.add("secret", version, "OWNER = 'us'")
        monkeypatch.setenv("UV_INDEX_OUR_CORP_USERNAME", "me")
        monkeypatch.setenv("UV_INDEX_OUR_CORP_PASSWORD", "made-up")
        yield served


def locked(folder, needs, more=""):
    write(f"{folder}/pyproject.toml", '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\n')
    with Path(folder, "pyproject.toml").open("a") as file:
        file.write(f"dependencies = {needs!r}\n{more}")
    done = command("uv", "lock", "--directory", folder, "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    return f"{folder}/uv.lock"


def with_explicit(url, package="secret", marker=""):
    source = f'index = "our-corp", marker = "{marker}"' if marker else 'index = "our-corp"'
    own = f'[[tool.uv.index]]\nname = "our-corp"\nurl = "{url}"\nexplicit = true\n'
    return f"{own}[tool.uv.sources]\n{package} = {{ {source} }}\n"


def prepared(baseline, candidate=None, **options):
    return list(prepare(baseline, candidate or baseline, **options).values())


def packages(*sides, **options):
    return [side.record.packages for side in prepared(*sides, **options)]


def owner(side):
    return re.search(r"OWNER = '(\w+)'", Path(side.search_path[0], "secret/__init__.py").read_text())[1]


def synced(folder, *options):
    done = command("uv", "sync", "--frozen", "--dry-run", "--directory", folder, "--python", sys.executable, *options)
    return dict(re.findall(r"^ \+ (\S+)==(\S+)", done.stderr, re.MULTILINE))


@pytest.mark.heavy
def test_conflicting_extras_are_asked_about_and_then_installed_as_uv_would(public):
    old = locked("old", [], CONFLICTING.format("1.3", "1.2"))
    new = locked("new", [], CONFLICTING.format("1.1", "1.0"))
    with pytest.raises(kit.InputError, match=r"toy in the extras cpu and cuda.*'old/uv\.lock\[cpu\]'"):
        prepared(old, new, requirements=["toy"])
    expected = [synced("old", "--extra=cuda"), synced("new", "--extra=cpu", "--extra=docs")]
    assert expected == [{"toy": "1.2"}, {"toy": "1.1", "lib": "1.0"}]
    assert packages(f"{old}[cuda]", "./new[CPU, docs]") == expected
    with pytest.raises(kit.InputError, match=r"Extras `cpu` and `cuda` are incompatible"):
        prepared(f"{old}[cpu,cuda]")
    with pytest.raises(kit.InputError, match=r"no extra or group cdua\. Did you mean cuda"):
        prepared(f"{old}[cdua]")


@pytest.mark.heavy
def test_the_one_extra_that_has_an_import_is_chosen_and_stated(public):
    lock = locked("app", [], '[project.optional-dependencies]\nfast = ["toy==1.1"]\nall = ["toy", "lib"]')
    result = kit.compare("slow.py", lock, "./app[all]", budget=0.1, explain=False, out="out")
    old, new = (result.environments[key].packages for key in result.main[0].environments.values())
    assert (old, new) == ({"toy": "1.1"}, {"lib": "2.0", "toy": "1.1"})
    for text in (str(result), Path("out/report.html").read_text(), Path("out/summary.md").read_text()):
        assert "the lock was installed with fast, which the run needs" in " ".join(text.split())


@pytest.mark.heavy
def test_with_never_moves_a_locked_package(public):
    for version, needs in (("1.0", ["toy", "lib"]), ("2.0", ["toy>=2"])):
        public.add("tool", version, requires=needs)
    lock = locked("app", ["toy==1.1"], '[project.optional-dependencies]\ndocs = ["lib==1.0"]')
    assert packages(lock, requirements=["tool"])[0] == {"lib": "1.0", "tool": "1.0", "toy": "1.1"}
    record = prepared(lock, requirements=["tool==2.0"])[0].record
    assert (record.packages["toy"], record.overridden) == ("1.1", ["toy"])
    record = prepared(lock, requirements=["toy>=2"])[0].record
    assert (record.packages, record.choices[-1]) == ({"toy": "1.1"}, "it has toy 1.1 in place of toy>=2")


@pytest.mark.heavy
def test_a_word_beside_a_lock_moves_only_what_it_must_and_says_so(public):
    public.add("toy", "3.0", requires=["lib>=2"])
    lock = locked("app", ["toy==1.1", "lib==1.0"])
    old, new = (side.record for side in prepared(f"{lock} toy==1.0", f"{lock} toy==3.0"))
    assert (old.packages, old.choices) == ({"lib": "1.0", "toy": "1.0"}, [])
    assert (new.packages, new.choices) == ({"lib": "2.0", "toy": "3.0"}, ["it has lib 2.0 in place of lib==1.0"])


def test_a_projects_overrides_and_default_groups_hold(public):
    public.add("toy", "3.0", requires=["lib>=2", "absent"])
    public.add("tool", "1.0")
    settings = """
        [dependency-groups]
        dev = ["secret; os_name == 'never'"]
        lint = ["tool"]
        [tool.uv]
        default-groups = ["lint"]
        override-dependencies = ["lib==1.0"]
        exclude-dependencies = ["absent", "secret"]
    """
    record = prepared(locked("app", ["toy==3.0"], settings))[0].record
    assert record.packages == synced("app") == {"lib": "1.0", "tool": "1.0", "toy": "3.0"}


@pytest.mark.heavy
def test_a_pylocks_wheel_is_that_wheel_and_its_name_stays_private(public, tmp_path):
    public.add("secret", "1.0", "OWNER = 'stranger'")
    with index(tmp_path / "files") as files:
        ours, toy = files.add("secret", "1.0", "OWNER = 'us'"), files.add("toy", "0.1")
        text = f"""
            lock-version = "1.0"
            created-by = "pip"
            extras = ["fast"]
            default-groups = ["default"]
            packages = [
                {{name = "secret", version = "1.0", wheels = [{ours}], marker = "'default' in dependency_groups"}},
                {{name = "toy", version = "0.1", wheels = [{toy}], marker = "'fast' in extras"}},
            ]
        """
        side = prepared(write("pylock.toml", text), requirements=["lib"])[0]
        assert (owner(side), side.record.packages) == ("us", {"lib": "2.0", "secret": "1.0", "toy": "0.1"})
        assert not releases(
            "secret", FEATURES.environments().indexes(kit.plan("slow.py", "pylock.toml", "pylock.toml").steps[0])
        )
        write("pylock.toml", re.sub(r'sha256 = "....', 'sha256 = "0000', text))
        with pytest.raises(SideError, match="Hash mismatch"):
            prepared("pylock.toml")
    assert not [path for path in public.asked if "secret" in path]


@pytest.mark.heavy
def test_an_explicit_index_gets_its_credentials_and_only_its_packages(public, private, monkeypatch):
    private.add("lib", "3.0")
    lock = locked("app", ["toy", "secret==1.0"], with_explicit(private.url))
    monkeypatch.setenv("UV_CACHE_DIR", str(Path("empty").absolute()))
    old, new = prepared(lock, f"{lock} secret==1.1", requirements=["lib"])
    assert [owner(old), owner(new)] == ["us", "us"]
    assert new.record.packages == {"lib": "2.0", "secret": "1.1", "toy": "2.0"}
    offered = releases("secret", FEATURES.environments().indexes(kit.plan("slow.py", lock, lock).steps[0]))
    assert [str(release.version) for release in offered] == ["1.0", "1.1"]
    assert not [path for path in public.asked if "secret" in path]


def test_an_index_for_another_platform_is_not_used(public, private):
    private.add("toy", "2.0+cpu")
    lock = locked("app", ["toy==2.0"], with_explicit(private.url, "toy", "sys_platform == 'win32'"))
    assert packages(lock, f"{lock} toy==1.0") == [{"toy": "2.0"}, {"toy": "1.0"}]


def test_a_lock_without_hashes_is_installed(public, monkeypatch):
    lock = Path(locked("app", ["toy==1.1"]))
    lock.write_text(re.sub(r', hash = "[^"]*"', "", lock.read_text()))
    monkeypatch.setenv("UV_LOCKED", "1")
    assert packages(str(lock))[0] == {"toy": "1.1"}


def test_a_lock_for_another_platform_is_refused(public):
    lock = locked("app", ["toy"], "[tool.uv]\nenvironments = [\"sys_platform == 'win32'\"]")
    with pytest.raises(kit.InputError, match="is only for sys_platform == 'win32'"):
        prepared(lock, requirements=["toy"])


@pytest.mark.parametrize("place", ["variable", "project", "requirements"])
def test_a_private_name_is_never_looked_up_in_public(public, private, monkeypatch, place):
    side = "secret"
    if place == "variable":
        monkeypatch.setenv("UV_INDEX", f"our-corp={private.url}")
    elif place == "project":
        write("pyproject.toml", with_explicit(private.url))
    else:
        side = write("own.txt", f"--index-url {private.url.replace('//', '//me:made-up@')}\nsecret")
    found = prepared(side)[0]
    assert (owner(found), found.record.packages) == ("us", {"secret": "1.1"})
    assert (
        str(releases("secret", FEATURES.environments().indexes(kit.plan("slow.py", side, side).steps[0]))[-1].version)
        == "1.1"
    )
    assert not [path for path in public.asked if "secret" in path]


def test_an_index_that_refuses_is_an_error_and_not_the_lack_of_a_release(public, private, monkeypatch):
    monkeypatch.setenv("UV_INDEX", f"our-corp={private.url}")
    assert kit.release("secret", "latest") == "1.1"
    monkeypatch.setenv("UV_INDEX_OUR_CORP_PASSWORD", "expired")
    with pytest.raises(kit.InputError, match="status 401"):
        kit.release("secret", "latest")
    for side in ("secret==1.0", write("own.txt", "secret==1.0")):
        with pytest.raises((kit.InputError, SideError), match="status 401"):
            prepared(side)
    assert not [path for path in public.asked if "secret" in path]


def test_an_object_store_that_lacks_a_package_has_not_refused_it(public, tmp_path):
    with index(tmp_path / "store", absent=403) as store:
        assert len(releases("toy", Indexes.of(Settings.of({"index": store.url})))) == 5


def test_a_src_project_that_the_workload_imports_is_installed_beside_its_lock(public):
    lock = locked("app", ["lib"], planted.PYPROJECT)
    Path("app/pyproject.toml").write_text(Path("app/pyproject.toml").read_text().replace('"app"', '"toy"'))
    Path(lock).write_text(Path(lock).read_text().replace('"app"', '"toy"'))
    write("app/backend.py", planted.BACKEND)
    write("app/toy.py", planted.FAST)
    record = prepared(lock)[0].record
    assert (record.packages, list(record.sources)) == ({"lib": "2.0", "toy": "1.0"}, ["toy"])
    assert not [path for path in public.asked if "toy" in path]


@pytest.mark.heavy
def test_a_workspace_with_relative_folders_of_wheels(public, tmp_path):
    planted.wheel(tmp_path / "wheels", "1.0", "OWNER = 'us'", name="secret")
    planted.wheel(tmp_path / "vendor", "0.5", "", name="tool")
    public.add("secret", "0.1", "OWNER = 'stranger'")
    write("deep/er/app/member/pyproject.toml", '[project]\nname = "toy"\nversion = "1.0"\n' + planted.PYPROJECT)
    write("deep/er/app/member/backend.py", planted.BACKEND)
    write("deep/er/app/member/toy.py", planted.FAST)
    settings = """
        [tool.uv]
        find-links = ["../../../wheels"]
        workspace = {members = ["member"]}
        sources = {toy = {workspace = true}, tool = {path = "../../../vendor/tool-0.5-py3-none-any.whl"}}
    """
    side = prepared(locked("deep/er/app", ["secret", "tool", "toy"], settings))[0]
    assert (owner(side), side.record.packages) == ("us", {"secret": "1.0", "tool": "0.5", "toy": "1.0"})


def test_latest_runs_on_this_python(public):
    public.add("toy", "5.0", python="&gt;=3.99")
    assert kit.release("toy", "latest") == "2.0"


def test_an_install_that_differs_from_its_pins_is_an_error(public, monkeypatch):
    run = uv.run

    def installing_another(words):
        is_install = list(words[:2]) == ["pip", "install"]
        return run([*words[:-1], "toy==2.0", "lib"] if is_install else words)

    monkeypatch.setattr(uv, "run", installing_another)
    with pytest.raises(SideError, match=r"lib 2\.0 was not asked for and toy is 2\.0, where toy==1\.3 was asked for"):
        prepared("toy==1.3")


def test_uvs_settings_for_reaching_an_index_are_passed_on(monkeypatch):
    write("uv.toml", 'system-certs = true\nno-proxy = ["a.test", "b.test"]')
    monkeypatch.delenv("NO_PROXY", raising=False)
    variables = uv.uv_settings.variables()
    assert (variables["UV_SYSTEM_CERTS"], variables["NO_PROXY"]) == ("true", "a.test,b.test")
