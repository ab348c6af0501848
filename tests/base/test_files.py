import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from kit.base.errors import InputError
from kit.base.files import read_text
from kit.inputs import workloads

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)
any_text = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"))
ascii_text = st.text(st.characters(codec="ascii", exclude_characters="\0\r"), min_size=8)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "saved.txt"

    def read(data):
        path.write_bytes(data)
        return read_text(path, 2**20)

    return read


@pytest.mark.heavy
@seeded
@given(any_text, line_ends)
def test_utf_8_and_files_with_a_mark_read_as_written(read, text, line_end):
    saved = text.replace("\n", line_end)
    assert read(saved.encode()) == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        assert read(f"\ufeff{saved}".encode(encoding)) == text


@seeded
@given(st.sampled_from(["", "é"]), ascii_text, line_ends)
@example("", "a", "\n")
def test_mostly_ascii_utf_16_needs_no_mark(read, start, rest, line_end):
    for encoding in ("utf-16-le", "utf-16-be"):
        assert read((start + rest).replace("\n", line_end).encode(encoding)) == start + rest


def test_utf_16_with_no_mark_and_no_latin_start_is_refused_by_name(read):
    with pytest.raises(InputError, match="UTF-16 with no byte-order mark"):
        read("• resnet18, SGD, cuda, default: +40%".encode("utf-16-le"))


@seeded
@given(ascii_text, ascii_text)
def test_another_encoding_is_refused_with_its_line(read, before, after):
    line = before.count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: this is not UTF-8"):
        read(f"{before}é{after}".encode("cp1252"))


def test_python_source_may_declare_its_encoding(tmp_path):
    source = "# coding: latin-1\nprint('é')\n"
    (tmp_path / "slow.py").write_text(source, "latin-1")
    assert workloads.read_source(tmp_path / "slow.py") == source
