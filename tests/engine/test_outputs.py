"""Outputs are `same` only if all of them was compared, and all that differs is shown to be rounding."""

import collections
import dataclasses
import datetime
import decimal
import enum
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image

from kit.engine.outputs.differences import compare_saved
from kit.worker.outputs import save


def judged(tf32=False):
    found = compare_saved(Path("old"), Path("new"), tf32)
    return "different" if found.differences else "unknown" if found.unknown else "same"


def verdict(old, new, tf32=False):
    save(old, "old")
    save(new, "new")
    return judged(tf32)


def single(values):
    return np.array(values, "float32")


def after(values):
    return np.nextafter(values, np.inf)


def table(first, second, rows=100):
    return single([[first, second]] * rows)


def palette(colour):
    image = Image.new("P", (2, 2))
    image.putpalette(colour)
    return image


@dataclasses.dataclass
class Point:
    x: int


class Labelled:
    def __array__(self, *_, **__):
        return np.ones(2)


Colour = enum.Enum("Colour", "red")
NOON = pd.Series(pd.to_datetime(["2024-01-01 12:00"], utc=True))
ONES = pd.Series([1, 2])

DIFFERENT = {
    "money": (1_000_000.50, 1_000_090.25),
    "cents": (1_000_000.51, 1_000_000.52),
    "money in a list": ([1_000_000.50] * 9, [1_000_090.25] * 9),
    "a second in a timestamp": (1_700_000_000.0, 1_700_000_001.0),
    "whole float32": (single([100_000]), single([100_001])),
    "a probability beside a year": (table(2024, 0.01), table(2024, 0.09)),
    "in one row": (table(1.7e9, 0.01, rows=1), table(1.7e9, 0.09, rows=1)),
    "transposed": (table(2024, 0.01).T, table(2024, 0.09).T),
    "beside a rounded column": (table(2024.3, 0.01), table(after(single(2024.3)), 0.09)),
    "half precision": (table(2024, 0.01).astype("float16"), table(2024, 0.09).astype("float16")),
    "floats of mixed sizes": ([1e12, 3e11, 1e-3, 5.0, 7.0], [1e12, 3e11, 9e-3, 5.0, 7.0]),
    "tiny values": (single([1e-9, 3e-9]), single([2e-9, 6e-9])),
    "beside a small mask": (single([0.5, -9000]), single([0.6, -9000])),
    "infinity": (single([1, np.inf]), single([1, 3e38])),
    "infinities": ([np.inf], [-np.inf]),
    "beside a nan": (np.array([complex(np.nan, 1)]), np.array([complex(np.nan, 2)])),
    "category": (pd.Series(["a"], dtype="category"), pd.Series(["a"], dtype=object)),
    "nullable": (pd.DataFrame({"n": ONES.astype("Int64")}), pd.DataFrame({"n": ONES})),
    "large nullable": (pd.array([2**60, None]), pd.array([2**60 + 1, None])),
    "unused category": (pd.Categorical(["a"], ["a", "b"]), pd.Categorical(["a"], ["a", "c"])),
    "ordered": (pd.Categorical(["a"]), pd.Categorical(["a"], ordered=True)),
    "series name": (ONES.rename("a"), ONES.rename("b")),
    "index name": (ONES.rename_axis("a"), ONES.rename_axis("b")),
    "column label": (pd.DataFrame({1: ONES}), pd.DataFrame({"1": ONES})),
    "level names": tuple(pd.MultiIndex.from_tuples([(1, 2)], names=list(names)) for names in ("ab", "ac")),
    "column zone": (NOON, NOON.dt.tz_convert("Europe/London")),
    "zone": tuple(datetime.datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo(z)) for z in ("UTC", "Europe/London")),
    "time unit": (np.array(["2024"], "M8[s]"), np.array(["2024"], "M8[ns]")),
    "arrow names": (pa.table({"a": [1]}), pa.table({"b": [1]})),
    "field names": (np.zeros(1, [("a", "i4")]), np.zeros(1, [("b", "i4")])),
    "masked dtype": (np.ma.array([1, 2], "i4", mask=[0, 1]), np.ma.array([1, 2], "i8", mask=[0, 1])),
    "bins": (pd.cut([1, 2, 3], 2), pd.cut([1, 2, 4], 2)),
    "period": ([pd.NaT, pd.NA, pd.Period("2024", "D")], [pd.NaT, pd.NA, pd.Period("2024", "2D")]),
    "palette": (palette([0, 0, 0]), palette([9, 9, 9])),
    "tuple": ([1], (1,)),
    "set": ([1], {1}),
    "array": ([1.0], np.ones(1)),
    "tensor": (torch.ones(1), single([1])),
    "sparse": (torch.eye(2), torch.eye(2).to_sparse()),
    "int": (1, 1.0),
    "bool": ([1], [True]),
    "large int": (np.int64(2**60), 2**60 + 1),
    "decimal": (decimal.Decimal(1), "1"),
    "enum": (Colour.red, "red"),
    "dataclass": (Point(1), {"x": 1}),
    "ordered keys": (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    "inner note": ([{"kit_note": "a"}], [{"kit_note": "b"}]),
    "checksum": ("crc at 0x12345678", "crc at 0x87654321"),
}
UNKNOWN = {
    "price or float32": (1_000_000.50, 1_000_000.75),
    "past usual rounding": (single([1.1]), single([1.1001])),
    "remainders": (0.0, 0.1 + 0.2 - 0.3),
    "under a column's noise": (table(1.7e9, 0.01), table(after(single(1.7e9)), 0.09)),
    "key order": ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    "objects as keys": ({object(): 1}, {object(): 1}),
    "read in part": (Labelled(), Labelled()),
    "only a note": ({"kit_note": "a"}, {"kit_note": "a"}),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_real_difference(name):
    assert verdict(*DIFFERENT[name]) == "different"


@pytest.mark.parametrize("name", DIFFERENT)
def test_each_value_is_the_same_as_itself(name):
    assert {verdict(value, value) for value in DIFFERENT[name]} == {"same"}


@pytest.mark.parametrize("name", UNKNOWN)
def test_what_cannot_be_told(name):
    assert verdict(*UNKNOWN[name]) == "unknown"


def test_tf32_does_not_hide_a_small_column():
    assert verdict(table(2024, 0.01), table(2024, 0.09), tf32=True) == "different"


def products(dtype, rows, columns):
    """Return one matrix product, summed in two orders."""
    random = torch.Generator().manual_seed(0)
    a, b = (torch.randn(*shape, generator=random).to(dtype) for shape in ((rows, 512), (512, columns)))
    order = torch.randperm(512, generator=random)
    return a @ b, a[:, order] @ b[order]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(64, 64), (1, 2000), (2000, 2)])
@pytest.mark.parametrize(
    "then", [torch.clone, torch.relu, lambda x: x.masked_fill(x.new_ones(x.shape).triu(1) > 0, -1e4)]
)
def test_a_reordered_product_is_the_same(dtype, shape, then):
    assert verdict(*map(then, products(dtype, *shape))) == "same"


@pytest.mark.parametrize("then", [torch.Tensor.tolist, lambda x: x.square().mean().item(), lambda x: x.softmax(-1)])
def test_what_is_made_from_it_is_the_same(then):
    assert verdict(*(then(each / 20) for each in products(torch.float32, 500, 3))) == "same"


def test_zeros_by_cancellation_are_the_same():
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0].astype("float32")
    assert verdict(q.T @ q, q[::-1].T.copy() @ q[::-1].copy()) == "same"


def test_one_wrong_value_among_rounded_ones():
    old, new = products(torch.float32, 64, 64)
    new[3, 4] += 0.01
    assert verdict(old, new) == "different"


def test_a_large_integer_array_is_compared_by_digest(monkeypatch):
    monkeypatch.setattr("kit.worker.outputs.MAX_BYTES", 8)
    assert verdict(np.arange(9), np.arange(9)[::-1]) == "different"


def test_the_sides_own_folder_is_no_difference(monkeypatch):
    for side, folder in (("old", "/sides/a"), ("new", "/sides/longer")):
        monkeypatch.setenv("KIT_SIDE_FOLDER", folder)
        path = f"{folder}/cache"
        save([path, Path(path), path.encode(), {path: 1}, np.array([path]), pd.Series([path])], side)
    assert judged() == "same"
