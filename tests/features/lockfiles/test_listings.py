"""Environment files as sides."""

import json
import random
import sys
from pathlib import Path

import planted
import pytest
from helpers import command, kit_command, prepare, stored, write

import kit
from kit.base.files import read_text
from kit.features.lockfiles.formats import read_listing
from kit.features.lockfiles.python_choice import python_for
from kit.inputs.sides import Checkout

PYTHON = "{}.{}".format(*sys.version_info)
FILES = {
    "freeze": "## The following were added\nToy==1.1\nlib==1.0\n",
    "compiled": (
        "--require-hashes\n-r base.txt  # shared\ntoy==1.1 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n"
        "    # via app\npywin32==306 ; sys_platform == 'win32'\n"
    ),
    "constrained": "-c pins.txt\ntoy\nlib\n",
    "pip list": (
        "(env) $ pip list\nPackage Version\n------- -------\nlib     1.0\ntoy     1.1\n\n"
        "[notice] A new release of pip is available: 23.2.1 -> 25.0\n"
    ),
    "pip list -v": "Package Version Location Installer\nlib 1.0 /site-packages pip\ntoy 1.1 /site-packages conda\n",
    "mamba json": json.dumps(
        {"packages": [{"name": n, "version": v, "build_string": "pyh0_0"} for n, v in (("toy", "1.1"), ("lib", "1.0"))]}
    ),
    "pip json": json.dumps([{"name": "toy", "version": "1.1"}, {"name": "lib", "version": "1.0"}]),
    "conda list": (
        "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n"
        f"lib 1.0 pypi_0 pypi\nopenssl 3.0.13 h7f8727e_2\npython {PYTHON}.0 h955ad1f_0\ntoy 1.1 py311h08b1b3b_0\n"
    ),
    "conda export": "# platform: linux-64\nlib=1.0=pypi_0\ntoy=1.1=pyhd8ed1ab_0\nzlib=1.2.13=h5eee18b_1\n",
    "conda explicit": (
        "@EXPLICIT\nhttps://conda.example/noarch/toy-1.1-pyhd8ed1ab_0.conda#00ff\n"
        "https://conda.example/noarch/lib-1.0-py_0.tar.bz2\n"
    ),
    "environment.yml": (
        f"name: app\nchannels: [defaults]\ndependencies:\n  - python={PYTHON}\n  - conda-forge::toy=1.1\n"
        "  - cudatoolkit >=11, <12\n  - pip:\n      - -r base.txt\n"
    ),
    "poetry.lock": """
        [[package]]
        name = "toy"
        version = "1.1"
        groups = ["main", "dev"]
        markers = {main = "os_name == 'posix'"}
        [[package]]
        name = "toy"
        version = "2.0"
        groups = ["main"]
        markers = "os_name == 'nt'"
        [[package]]
        name = "lib"
        version = "1.0"
        groups = ["main"]
        [[package]]
        name = "other"
        version = "1.0"
        groups = ["dev"]
        [metadata]
        python-versions = "^3.9"
    """,
    "poetry 1": """
        [[package]]
        name = "toy"
        version = "1.1"
        dependencies = {lib = "*", pywin32 = {version = "*", markers = "sys_platform == 'win32'"}}
        [[package]]
        name = "lib"
        version = "1.0"
        [[package]]
        name = "pywin32"
        version = "306"
        [metadata]
        python-versions = ">=3.9,<4.0"
    """,
}


@pytest.fixture
def shelf(house):
    for name in ("lib", "other"):
        for version in ("1.0", "2.0"):
            planted.wheel(house, version, "", name=name)
    write("base.txt", "lib==1.0\n")
    write("pins.txt", "lib==1.0\ntoy==1.1\nother==1.0\n")
    return house


def records(baseline, candidate, **options):
    return [side.record for side in prepare(baseline, candidate, **options).values()]


def locked_project(folder, house, pin, extra=""):
    described = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.9"\ndependencies = ["toy"]\n{extra}'
    write(f"{folder}/pyproject.toml", described + '[dependency-groups]\ndev = ["lib"]\n')
    locking = ["lock", "--no-index", "-f", house, "--directory", folder, "-P", pin, "-P", "lib==1.0"]
    assert command("uv", *locking, "--python", sys.executable).returncode == 0


@pytest.mark.heavy
@pytest.mark.parametrize("kind", FILES)
def test_every_kind_gives_the_same_environment(shelf, kind):
    write("clean.txt", FILES[kind])
    Path("saved.txt").write_text(Path("clean.txt").read_text().replace("\n", " \r\n"), encoding="utf-16")
    for record in records("clean.txt", "saved.txt"):
        assert record.packages == {"lib": "1.0", "toy": "1.1"}


@pytest.mark.heavy
def test_two_locked_folders_run_what_their_locks_say(shelf):
    locked_project("old", shelf, "toy==1.1")
    locked_project("new", shelf, "toy==2.0")
    assert (
        kit_command("compare", "slow.py", "./old", "./new", "--check", "--no-explain", "--out", "out").returncode == 1
    )
    assert [each["packages"] for each in stored()["environments"].values()] == [
        {"lib": "1.0", "toy": "1.1"},
        {"lib": "1.0", "toy": "2.0"},
    ]


@pytest.mark.heavy
def test_a_lock_needs_no_project_and_may_come_from_a_revision(shelf, tmp_path):
    locked_project("app", shelf, "toy==1.0")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Lock"]):
        planted.git("app", *words)
    locked_project("app", shelf, "toy==1.1")
    Path("app/uv.lock").rename("app/moved.lock")
    Path("app/pyproject.toml").unlink()
    old, new = records("app/uv.lock@HEAD", "app/moved.lock", requirements=["lib"])
    assert (old.packages, new.packages) == ({"lib": "1.0", "toy": "1.0"}, {"lib": "1.0", "toy": "1.1"})


@pytest.mark.heavy
def test_a_word_beside_a_file_wins_and_moves_only_what_it_must(shelf):
    planted.wheel(shelf, "3.0", planted.FAST, requires=["lib>=2"])
    old, new = records("pins.txt toy==1.0", "pins.txt toy==3.0")
    assert old.packages == {"lib": "1.0", "other": "1.0", "toy": "1.0"}
    assert (new.packages, new.overridden) == ({"lib": "2.0", "other": "1.0", "toy": "3.0"}, [])


@pytest.mark.heavy
def test_what_cannot_be_carried_over_is_in_the_report(shelf):
    for name, toy, mkl in (("old", "1.0", "2023.1"), ("new", "1.1", "2025.0")):
        pips = ["private==7", "lib==1.0+cu121", "-e /not/here"]
        write(f"{name}.yml", f"dependencies: [toy={toy}, mkl={mkl}, only-on-conda=1, pip: {json.dumps(pips)}]")
    result = kit.compare("slow.py", "old.yml", "new.yml", margin="50%", out="out")
    old = result.environments[result.main[0].environments["baseline"]]
    assert old.packages == {"lib": "1.0", "toy": "1.0"}
    assert set(old.left_out) == {"mkl 2023.1", "only-on-conda 1", "private==7", "lib==1.0+cu121", "/not/here"}
    assert "The files also differ in mkl 2023.1 and mkl 2025.0" in str(result)
    assert "it is not a Python package" in Path("out/report.html").read_text()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("toy==1.5\n", "bad.txt asks for toy==1.5. toy has no release 1.5. The nearest are 1.1 and 2.0."),
        ("toy==1.1\nlib==1.0\nother==1.0\nmkl=2025.0=h0_0\n", "differ only in mkl 2025.0"),
        ("toy @ file:///croot/toy_1708/work\n", "pip list --format=freeze"),
        ("toy==1.0\nToy==1.1\n", "has both toy==1.0 and toy==1.1"),
        ("toy==1.0\n\nlib: 1.0\n", "bad.txt, line 3: 'lib: 1.0' is not a package"),
        ("<<<<<<< HEAD\ntoy==1.0\n", "merge conflict"),
        ("-r gone.txt\n", "line 1: Cannot read gone.txt"),
        ("-r bad.txt\n# nothing\n", "lists no packages"),
        ("[project]\nname = 'app'\n", "Give its folder"),
        ('lock-version = "1.0"\n[[packages]]\nversion = "1"\n', "an entry has no 'name'"),
        ('lock-version = "2.0"\n[[packages]]\nname = "toy"\n', "only 1.x can be read"),
        ("dependencies: [toy=1.0]\nvariables: [A]\n", "line 2: variables must hold"),
        ('{"default": {}}', "not a list of packages"),
        ("dependencies:\n  - toy=1.0\n  - pipp:\n    - lib\n", "line 3: .* Did you mean pip"),
        ("".join(f"p{n}==1\n" for n in range(5001)), "limit of 5,000 packages"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(shelf, text, said):
    with pytest.raises(kit.InputError, match=said):
        records("pins.txt", write("bad.txt", text))


@pytest.mark.heavy
def test_a_damaged_file_gives_a_listing_or_a_message():
    chance = random.Random(0)
    for _ in range(1500):
        text = Path(write("f.txt", chance.choice(list(FILES.values())))).read_text()
        start = chance.randrange(len(text))
        text = text[:start] + chance.choice(["", *"=[]{}\"'\\#-: \n@;é"]) + text[start + chance.randrange(12) :]
        try:
            listing = read_listing(Path(write("f.txt", text)), lambda path: read_text(path, 1 << 20))
        except kit.InputError as error:
            assert "f.txt" in str(error)
        else:
            assert listing.size <= len(text.split())


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("pytorch=2.1.0=py3.11_cuda12.1_cudnn8.9.2_0", "torch==2.1.0"),
        ("numpy=1.26", "numpy==1.26.*"),
        ("numpy==1.26", "numpy==1.26"),
        ("numpy 1.26.* py311*", "numpy==1.26.*"),
        ("matplotlib-base>=3.8", "matplotlib>=3.8"),
        ("numpy[version='<2']", "numpy<2"),
        ("conda-forge/linux-64::numpy[version='>=1.26, <2', build=py311*]", "numpy<2,>=1.26"),
        ("numpy 1.26", "numpy==1.26"),
        ("numpy=1.25|1.26.*", "numpy==1.26.*"),
        ("numpy >=1.24.*,!=1.25.*", "numpy!=1.25.*,>=1.24"),
        ("numpy=*=py311*", "numpy"),
        ("tzcode=2023d=h3f72095_0", None),
        ("x264=1!164.3095.x=h166bdaf_2", None),
        ("librosa", "librosa"),
        ("libblas=3.9.0", None),
        ("sqlite=3.45.3", None),
        ("tzdata=2024a=h04d1e81_0", None),
    ],
)
def test_conda_names_and_versions(spec, expected):
    listing = read_listing(Path("e.yml"), lambda _: f"dependencies:\n- {spec}\n")
    assert [str(each) for each in listing.conda.values()] == ([expected] if expected else [])


def test_a_conda_file_sets_its_variables_unless_the_side_does(shelf):
    for threads in (1, 8):
        write(f"{threads}.yml", f"dependencies: [toy=1.0]\nvariables:\n  OMP_NUM_THREADS: {threads}\n  mode: '010'")
    old, new = prepare("1.yml OMP_NUM_THREADS=2", "8.yml").values()
    assert [old.variables, new.variables] == [{"OMP_NUM_THREADS": threads, "mode": "010"} for threads in "28"]


def test_a_conda_version_that_is_no_python_version_leaves_only_that_package_out(shelf):
    write("list.txt", "# Name  Version  Build  Channel\ntoy 1.1 py311h0_0\ntzcode 2023d h3f72095_0\nodd v1.x.r 0\n")
    record, _ = records("list.txt", "list.txt")
    assert (record.packages, set(record.left_out)) == ({"toy": "1.1"}, {"tzcode 2023d", "odd v1.x.r"})


UV_LOCK = 'version = 1\nrequires-python = ">=3.9"\n[[package]]'
POETRY = '[metadata]\npython-versions = "{}"\n'


@pytest.mark.parametrize(
    ("name", "text", "pinned", "expected"),
    [
        ("uv.lock", UV_LOCK, "cpython-3.12", "3.12"),
        ("uv.lock", UV_LOCK, "# ours\r\n3.13t  # no GIL\r\n3.12", "3.13t"),
        ("uv.lock", UV_LOCK, "cpython-3.13.2+freethreaded-linux-x86_64-gnu", "3.13t"),
        ("uv.lock", UV_LOCK, "<3.10", "3.9"),
        ("poetry.lock", POETRY.format(">=3.9 <3.11"), "", "3.9"),
        ("poetry.lock", POETRY.format("~3.9 || ~3.10"), "", "3.10"),
        ("poetry.lock", POETRY.format("*"), "", None),
        ("environment.yml", "dependencies: [python=3.13.1=h9a34b6e_5_cp313t]", "", "3.13t"),
        ("environment.yml", "dependencies: [python=3.14, python-freethreading]", "", "3.14t"),
        ("environment.yml", "dependencies: [python 3.10]", "", "3.10"),
    ],
)
def test_the_python_that_a_file_asks_for(name, text, pinned, expected):
    write(".python-version", pinned)
    listing = read_listing(Path(name), lambda _: text)
    assert python_for(listing, Checkout(Path(name).absolute()), is_lock=bool(pinned)) == expected


def test_a_python_version_file_that_names_no_cpython_is_refused(shelf):
    locked_project("app", shelf, "toy==1.0")
    write("app/.python-version", "pypy3.10")
    with pytest.raises(kit.InputError, match=r"app/\.python-version asks for 'pypy3\.10'"):
        records("app/uv.lock", "app/uv.lock")


def test_sides_get_short_labels(shelf, tmp_path):
    files = [write(tmp_path / "build/artifacts" / name / "requirements.txt", "toy==1.0") for name in ("old", "new")]
    common = " ".join(f"p{number}==1" for number in range(31))
    for sides, labels in (
        (files, ["old/requirements.txt", "new/requirements.txt"]),
        ([f"{common} toy==1.0", f"{common} toy==2.0"], ["toy==1.0 (and 31 more)", "toy==2.0 (and 31 more)"]),
    ):
        step = kit.plan("slow.py", *sides).steps[0]
        assert [step.baseline.label, step.candidate.label] == labels
