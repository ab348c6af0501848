import shlex

import pytest
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st

import kit
from kit.inputs import sides
from kit.inputs.imports import leading_imports
from kit.model.settings import Settings
from kit.notebook.injected import read_history

seeded = settings(derandomize=True, deadline=None)


@seeded
@given(st.text("abAB=<>~!.,*@/[] '\"01_-", max_size=16))
def test_any_side_parses_or_is_refused_clearly(text):
    try:
        words = sides.parse(text)
    except kit.InputError as error:
        assert str(error).endswith(".")
    else:
        assert words.installs or words.variables or words.host or words.interpreter


@seeded
@given(
    st.from_regex(r"[A-Z][A-Z_]{0,5}", fullmatch=True), st.text("ab =@/'\"$", max_size=8).filter(lambda v: v[:1] != "=")
)
def test_a_variable_keeps_its_value(name, value):
    assert sides.parse(f"numpy==2.* {name}={shlex.quote(value)}").variables == {name: value}


@pytest.mark.parametrize("margin", ["10%", "10", 0.1, "0.1", 10])
def test_margin_spellings(margin):
    assert Settings.of({"margin": margin}).margin == pytest.approx(0.1)


def test_a_parent_runs_only_what_comes_before_the_first_work():
    source = "'Doc.'\nimport os\nos.environ['A'] = '1'\nimport a\nN = 3\nimport b\na.start()\nimport c"
    assert [line for line, _ in leading_imports(source, None, ())] == [2, 3, 4, 6]


def test_injected_values_are_converted():
    names = {"flag": "false", "items": "a,b"}
    read_history(["flag = True\nitems = ['x']", "# Parameters\nflag = 'false'\nitems = 'a,b'\n"], names)
    assert names == {"flag": False, "items": ["a", "b"]}


@pytest.mark.parametrize("word", ["b.py", "missing.py", "Requirements.TXT", "notes", "project"])
def test_a_local_file_never_goes_to_an_index(word):
    for name in ("a.py", "b.py", "notes", "project/pyproject.toml"):
        write(name, "work = list")
    with pytest.raises(kit.InputError, match=f"write {word}>=0|or {word}>=0"):
        kit.plan("a.py", word, "host", "host")
    with pytest.raises(kit.InputError, match=word):
        kit.plan("a.py", "host", "host", requirements=[word])


def test_a_package_may_be_named_like_a_file_or_a_folder():
    write("datasets/train.csv", "")
    assert [each.name for each in sides.parse("discord.py==2.0 datasets").requirements] == ["discord.py", "datasets"]
