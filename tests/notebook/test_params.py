import codecs
import itertools
import json
import subprocess
import sys
import time
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kit.base import places
from kit.base.errors import InputError
from kit.inputs.conversion import convert
from kit.inputs.declarations import declared_parameters, notebook_parameters
from kit.notebook.matrix.expansion import expand
from kit.notebook.matrix.params_file import read_params
from kit.notebook.matrix.slurm_options import SlurmOptions

SOURCE = """\
%load_ext autoreload
version = "4.51.3"  # a = b
baseline: str = "4.50.3"
label = "x"
batch = 1
margin = 0.05
explain = True
threads: int | None = None
models: list[str] = []
sizes = [1, 2]
anything = None
out: str | None = None
"""
DECLARED = declared_parameters(SOURCE)
HEAD = "notebook: report.ipynb\n"
CLEAN = HEAD + "parameters:\n  baseline: 4.50\n  label: é\n  models: [a]\nmatrix:\n  version: [4.51.3]\n"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def write_notebook(path):
    cell = {"cell_type": "code", "metadata": {"tags": ["parameters"]}, "source": SOURCE.splitlines(True)}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"cells": [{"metadata": {}, "source": "other = 1"}, cell]}))
    return path


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("params") / "mes données"
    write_notebook(folder / "report.ipynb")

    def read(content):
        (folder / "p.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_params(str(folder / "p.yaml"))

    return read


def test_parameters_are_merged_into_each_combination(read):
    params = read(HEAD + "parameters: {baseline: 4.50.3}\nmatrix:\n  version: [4.50, 4.5]\n  batch: [1, 8]\n")
    assert params.varied == ("version", "batch")
    assert params.cells == tuple(
        {"baseline": "4.50.3", "version": version, "batch": batch} for version in ("4.50", "4.5") for batch in (1, 8)
    )


def test_no_matrix_is_one_cell(read):
    params = read(HEAD)
    assert (params.cells, params.varied, params.slurm) == (({},), (), SlurmOptions())


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("4.5", "v4.5"),
        CLEAN.replace("[", "").replace("]", ""),
        CLEAN.replace("\n", " \t\n\t# a comment\twith tabs\n"),
        f"---\n{CLEAN}---\n",
        CLEAN.replace("baseline: 4.50", "<<: {baseline: '4.50', label: other}"),
    ],
)
def test_other_ways_to_save_or_type_a_file_mean_the_same(read, content):
    assert read(content).cells == ({"baseline": "4.50", "label": "é", "models": ["a"], "version": "4.51.3"},)


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        *(("label", text, text) for text in ("4.50", "1234e56", "0012345", "no", "2025-01-02", "1:30", "v1.0")),
        ("label", "'null'", "null"),
        ("version", "very-new", "very-new"),
        ("baseline", "numpy>=1,<2", "numpy>=1,<2"),
        ("batch", "010", 10),
        ("margin", "1e-2", 0.01),
        ("explain", "No", False),
        ("threads", "", None),
        ("threads", "2", 2),
        ("sizes", "3", [3]),
        ("models", "[]", []),
        ("models", "a, b>=1,<2, c[d,e]", ["a", "b>=1,<2", "c[d,e]"]),
        ("anything", "4.50", "4.50"),
    ],
)
def test_a_value_takes_the_type_of_its_parameter(read, name, typed, expected):
    assert repr(read(f"{HEAD}parameters:\n  {name}: {typed}\n").cells[0][name]) == repr(expected)


def test_a_list_parameter_varies_over_a_list_of_lists(read):
    assert read(HEAD + "matrix:\n  sizes: [[1, 2], 3]\n").cells == ({"sizes": [1, 2]}, {"sizes": [3]})


@pytest.mark.parametrize(
    ("name", "injected", "expected"),
    [
        ("explain", "false", False),
        ("explain", 0, False),
        ("models", "a,b", ["a", "b"]),
        ("models", '["a", 4.50]', ["a", "4.50"]),
        ("sizes", 3, [3]),
        ("margin", 3, 3.0),
        ("batch", 1e3, 1000),
        ("version", 4.5, 4.5),
        ("version", "v4.51.3", "4.51.3"),
        ("threads", None, None),
    ],
)
def test_what_papermill_injects_is_converted(name, injected, expected):
    assert repr(convert(name, injected, DECLARED[name])) == repr(expected)


@pytest.mark.parametrize(
    "source",
    ["x: Optional[List[int]] = None", "x: 'list[int] | None'", "x: list[int] = make()", "x = (1, 2)"],
)
def test_other_ways_to_declare_a_type(source):
    assert convert("x", "1,2", declared_parameters(source)["x"]) == [1, 2]


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("paramters: {}", 2, "Did you mean parameters?"),
        ("parameters:\n  verison: 1", 3, "Did you mean version?"),
        ("parameters:\n  batch: 1\n  batch: 2", 4, "twice, first on line 3"),
        ("parameters:\n\tbatch: 1", 3, "a tab"),
        ("parameters:\n\u00a0\u00a0batch: 1", 3, "U+00A0"),
        ("parameters:\n  label: \u201ca\u201d", 3, "curly quotes"),
        ("parameters:\n  label: \u00e9\x07", 3, "U+0007"),
        ("parameters:\n  batch:1", 3, "a space after each colon"),
        ("parameters:\n  out: here", 3, "--out"),
        ("parameters:\n  batch: 1.5", 3, "whole number"),
        ("parameters:\n  batch: 1.000", 3, "whole number"),
        ("parameters:\n  margin: 0,05", 3, "such as 0.05"),
        ("parameters:\n  margin: nan", 3, "must be a number"),
        ("parameters:\n  explain: maybe", 3, "true or false"),
        ("parameters:\n  version:", 3, "no value"),
        ("parameters:\n  version: [1, 2]", 3, "under `matrix`"),
        ("parameters:\n  label: !!python/name:os.getcwd ''", 3, "not supported"),
        ("parameters: &a\n  label: *a", 3, "no earlier anchor"),
        ("matrix:\n  version: []", 3, "empty list"),
        ("matrix:\n  version: 4.51.3, 4.52.1", 3, "no brackets"),
        ("matrix:\n  version: [4.51.3 4.52.1]", 3, "not one version"),
        ("matrix:\n  label:\n  - a\n    b", 4, "run together"),
        ("matrix:\n  version:\n  - 4.51.3\n  - v4.51.3", 5, "run twice"),
        ("matrix:\n  include:\n  - batch: 2\n  - batch: 2", 5, "run twice"),
        ("matrix:\n  batch: [2]\n  exlude: []", 4, "Did you mean exclude?"),
        ("matrix:\n  batch: [2]\n  exclude:\n  - label: a", 5, "the matrix does not list"),
        ("matrix:\n  batch: [2]\n  exclude:\n  - batch: 2", 4, "no cell to run"),
        ("matrix:\n  batch: [1, '2'\nslurm: {}", 4, "starts on line 3"),
        ("---\nmatrix: {}", 3, "second document"),
        ("slurm:\n  gpu: 1", 3, "Did you mean gpus?"),
        ("slurm:\n  time: 1:30", 3, "1h30m"),
        ("slurm:\n  memory: 32", 3, "a unit"),
        ("slurm:\n  max_parallel: 0", 3, "at least 1"),
    ],
)
def test_a_mistake_is_refused_with_its_line(read, body, line, message):
    with pytest.raises(InputError) as refusal:
        read(f"{HEAD}{body}\n")
    assert f"p.yaml, line {line}: " in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize("typed", ["90", "1h30m", "90 min", "1:30:00", "0-01:30", "1:29:01"])
def test_slurm_options(read, typed):
    body = f"slurm:\n  partition: gpu\n  gpus: a100:2\n  memory: 32 GB\n  exclusive: no\n  time: {typed}\n"
    expected = SlurmOptions(partition="gpu", gpus="a100:2", memory="32G", exclusive=False, time=90)
    assert read(HEAD + body).slurm == expected


def test_files_are_found_by_name_or_by_path(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "shipped_folder", lambda kind: tmp_path / kind)
    monkeypatch.chdir(tmp_path)
    shipped = write_notebook(tmp_path / "notebooks" / "convnext.ipynb")
    in_working_folder = write_notebook(tmp_path / "mine" / "été.ipynb")
    write_notebook(tmp_path / "near.ipynb")
    beside = write_notebook(tmp_path / "params" / "near.ipynb")
    decomposed = unicodedata.normalize("NFD", "mine\\été.ipynb")
    (tmp_path / "quick").mkdir()
    for name, path in (("convnext", shipped), (decomposed, in_working_folder), ("near.ipynb", beside)):
        (tmp_path / "params" / "quick.yaml").write_text(f"notebook: {name}\n", "utf-8")
        assert read_params("quick").notebook.samefile(path)
    assert notebook_parameters(shipped) == DECLARED
    with pytest.raises(InputError, match="Did you mean quick"):
        read_params("quik")


@pytest.mark.parametrize(
    "body",
    [
        "#" * 2**20,
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "matrix: " + "[" * 100 + "]" * 100,
        "matrix:\n" + "".join(f"  {name}: {list(range(1000))}\n" for name in ("batch", "label", "margin")),
    ],
    ids=["size", "aliases", "depth", "cells"],
)
def test_a_file_beyond_a_limit_is_refused_quickly(read, body):
    start = time.process_time()
    with pytest.raises(InputError, match="limit"):
        read(HEAD + body)
    assert time.process_time() - start < 1


def test_ten_times_the_cells_is_not_a_hundred_times_the_work(read):
    def seconds(count):
        include = "".join(f"  - {{batch: {n}, label: a}}\n" for n in range(0, count, 2))
        exclude = "".join(f"  - {{batch: {n}}}\n" for n in range(1, count, 2))
        start = time.process_time()
        params = read(f"{HEAD}matrix:\n  batch: {list(range(count))}\n  include:\n{include}  exclude:\n{exclude}")
        assert len(params.cells) == count // 2
        return time.process_time() - start

    assert seconds(10_000) < 35 * seconds(1000)


def test_include_follows_the_example_in_the_github_actions_manual():
    include = [
        {"color": "green"},
        {"color": "pink", "animal": "cat"},
        {"fruit": "apple", "shape": "circle"},
        {"fruit": "banana"},
        {"fruit": "banana", "animal": "cat"},
    ]
    assert [values for values, _ in expand({"fruit": ["apple", "pear"], "animal": ["cat", "dog"]}, include, [])] == [
        {"fruit": "apple", "animal": "cat", "color": "pink", "shape": "circle"},
        {"fruit": "apple", "animal": "dog", "color": "green", "shape": "circle"},
        {"fruit": "pear", "animal": "cat", "color": "pink"},
        {"fruit": "pear", "animal": "dog", "color": "green"},
        {"fruit": "banana"},
        {"fruit": "banana", "animal": "cat"},
    ]


def entries(names):
    return st.lists(st.dictionaries(st.sampled_from(names), st.integers(0, 3), min_size=1), max_size=5)


AXIS = st.lists(st.integers(0, 3), min_size=1, unique=True)


@pytest.mark.heavy
@SEEDED
@given(st.fixed_dictionaries(dict.fromkeys("abc", AXIS)), entries("abcde"), entries("abc"))
def test_expansion_agrees_with_trying_every_entry_on_every_combination(axes, include, exclude):
    product = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    kept = [cell for cell in product if not any(entry.items() <= cell.items() for entry in exclude)]
    added = []
    for entry in include:
        fitting = [cell for cell in kept if all(cell[name] == entry[name] for name in entry if name in axes)]
        for cell in fitting:
            cell.update(entry)
        added += [] if fitting else [entry]
    assert [values for values, _ in expand(axes, include, exclude)] == kept + added


@SEEDED
@given(st.from_regex(r"[0-9][0-9a-fx._+]{0,12}", fullmatch=True))
def test_text_that_looks_like_a_number_stays_as_typed(read, text):
    assert read(f"{HEAD}matrix:\n  version: [{text}]\n").cells == ({"version": text},)


@SEEDED
@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text("[]{}:,-?&*!|>'\"#%\\ \n\t\x00a1", max_size=4))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, at, cut, noise):
    try:
        read(CLEAN[:at] + noise + CLEAN[at + cut :])
    except InputError as error:
        assert "p.yaml, line " in str(error)


def test_reading_params_loads_neither_papermill_nor_submitit():
    program = (
        "import sys, kit.notebook.matrix.params_file; sys.exit(bool({'papermill', 'submitit'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
