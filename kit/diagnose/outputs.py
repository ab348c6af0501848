"""Compare two saved outputs, with a tolerance that fits each number's type."""

import decimal
import itertools
import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lazy_loader

from kit.base.credentials import is_secret
from kit.base.privacy import Scrubber

# Most outputs that are not arrays are compared without it.
np = lazy_loader.load("numpy")

# Relative to a value plus its array's mean size: loose enough for a reordered sum, and no looser.
TOLERANCE = {"float64": 1e-9, "complex128": 1e-9, "float32": 1e-4, "complex64": 1e-4, "float16": 1e-2}
# TF32 keeps float16's digits. Over a whole array, twelve convolutions in it differ by about a fifth of this.
TF32_ERROR = 5e-3
# Masks are filled with values such as -1e4 or -1e9, which say nothing of the scale of the rest.
MASK_SIZE = 1e4
COARSEST_TOLERANCE = 4e-2
# This much text on either side of a difference is searched for secrets.
AROUND = 4000
NOTE = repr("kit_note")
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[+-]?\d{1,3})?)")


@dataclass
class Difference:
    """`differences` says where and by how much. `unknown` names what could not be compared."""

    differences: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    exact: bool = True
    # Of a script: which of its values could be compared.
    compared: list[str] = field(default_factory=list)


def compare_saved(old: Path, new: Path, tf32: bool = False) -> Difference:
    """With `tf32`, float32 values may have been computed with the ten bits that float16 has."""
    walker = _Walker(old, new, tf32)
    trees = json.loads(old.read_text()), json.loads(new.read_text())
    if trees == (None, None):
        walker.found.unknown.append("the timed function returns nothing")
    elif _kind(trees[0]) == _kind(trees[1]) == "evidence":
        walker.evidence(*trees)
    else:
        walker.walk(*trees, "output")
    return walker.found


def kind_of(saved: Path) -> str:
    return _kind(json.loads(saved.read_text()))


def note_in(saved: Path) -> str:
    """Return what a workload tells the report under the key `kit_note`, which is not compared."""
    tree = json.loads(saved.read_text())
    note = tree["items"].get(NOTE, "") if _kind(tree) == "mapping" else ""
    return note[:200] if isinstance(note, str) else ""


def _kind(node: Any) -> str:
    if isinstance(node, dict):
        return str(node["kind"])
    return "number" if isinstance(node, int | float) else "sequence" if isinstance(node, list) else type(node).__name__


class _Walker:
    def __init__(self, old: Path, new: Path, tf32: bool) -> None:
        self.tf32 = tf32
        self.blobs = Path(f"{old}.bin"), Path(f"{new}.bin")
        self.found = Difference()

    def walk(self, old: Any, new: Any, place: str) -> None:
        kinds = _kind(old), _kind(new)
        if len(self.found.differences) >= 100:
            return
        if "opaque" in kinds:
            self.found.unknown.append(f"{place} is {(old if kinds[0] == 'opaque' else new)['type']}")
        elif "shard" in kinds:
            self.found.unknown.append(f"{place} is spread over the ranks, and only the first one's part was saved")
            if kinds[0] == kinds[1] and old["placement"] == new["placement"]:
                self.walk(old["local"], new["local"], place)
        elif "array" in kinds and {*kinds} <= {"array", "number", "sequence"}:
            self._arrays(old, new, place)
        elif kinds[0] != kinds[1]:
            self._differs(f"{place} was {_shown(old)}, and is {_shown(new)}")
        elif kinds[0] == "mapping":
            self._mappings(old["items"], new["items"], place)
        elif kinds[0] == "sequence":
            self._sequences(old, new, place)
        elif kinds[0] == "number":
            self._numbers(old, new, place)
        elif old != new:
            self._texts(old, new, place)

    def _texts(self, old: str, new: str, place: str) -> None:
        """A secret is hidden before the text is cut, since its tail alone could not be recognised."""
        shared = _shared(old, new)
        skipped = max(0, shared - AROUND)
        old, new = _scrubbed(old[skipped : shared + AROUND], new[skipped : shared + AROUND])
        if old == new:
            self._differs(f"{place} differs in a part that is hidden")
            return
        start = max(0, _shared(old, new) - 10)
        at = f", from character {shared - 10}" if start else ""
        self._differs(f"{place} was {_shown(old[start:])}, and is {_shown(new[start:])}{at}")

    def evidence(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        """A script's variables that cannot be compared are passed over, as long as something can be."""
        parts = ["first_values"]
        # A script that repeats something for a fixed time ends in another state on the slower side.
        if old["calls"] == new["calls"]:
            parts.append("variables")
            if old["printed"].strip() or new["printed"].strip():
                self.found.compared.append("the lines that it prints without a timing")
                self._printed(*(_ADDRESS.sub("0x", each["printed"]).split("\n") for each in (old, new)))
        was, now = ({name: value for part in parts for name, value in each[part].items()} for each in (old, new))
        for name in (name for name in was if name in now and (was[name], now[name]) != (None, None)):
            self._named(name, was[name], now[name], name)
            self.found.compared += [] if self.found.unknown else [name]
            self.found.unknown.clear()
        if not self.found.compared:
            self.found.unknown.append("the script prints and leaves nothing that both sides should agree on")

    def _named(self, name: str, old: Any, new: Any, place: str) -> None:
        if not (isinstance(old, str) and is_secret(name, old)):
            self.walk(old, new, place)
        elif old != new:
            self._differs(f"{place} differs, and is hidden")

    def _printed(self, old: list[str], new: list[str]) -> None:
        for was, now in itertools.zip_longest(old, new, fillvalue=""):
            self.found.exact &= was == now
            if was != now and not _print_alike(was, now) and len(self.found.differences) < 100:
                was, now = _scrubbed(was, now)
                self._differs(f"it printed {was[:120]!r}, and prints {now[:120]!r}")

    def _differs(self, text: str) -> None:
        self.found.differences.append(text)

    def _mappings(self, old: dict[str, Any], new: dict[str, Any], place: str) -> None:
        for key in (key for key in {**old, **new} if key != NOTE):
            if key in old and key in new:
                self._named(key, old[key], new[key], f"{place}[{key}]")
            else:
                self._differs(f"{place}[{key}] is {'gone' if key in old else 'new'}")

    def _sequences(self, old: list[Any], new: list[Any], place: str) -> None:
        if len(old) != len(new):
            self._differs(f"{place} had {len(old)} items, and has {len(new)}")
        elif len(old) > 4 and all(isinstance(item, float) for item in (*old, *new)):
            self._values(np.array(old), np.array(new), _float_tolerance(*old, *new), place)
        else:
            for index, (a, b) in enumerate(zip(old, new, strict=True)):
                self.walk(a, b, f"{place}[{index}]")

    def _numbers(self, old: float, new: float, place: str) -> None:
        if old == new or (old != old and new != new):
            return
        self.found.exact = False
        floats = isinstance(old, float) and isinstance(new, float)
        tolerance = _float_tolerance(old, new) if floats else 0
        if not (floats and math.isclose(old, new, rel_tol=TF32_ERROR if self._is_tf32(tolerance) else tolerance)):
            self._differs(f"{place} was {old!r}, and is {new!r}")

    def _is_tf32(self, tolerance: float) -> bool:
        return self.tf32 and tolerance == TOLERANCE["float32"]

    def _arrays(self, old: Any, new: Any, place: str) -> None:
        if any(isinstance(node, dict) and "digest" in node for node in (old, new)):
            if old != new:
                self.found.unknown.append(f"{place} is too large to compare within a tolerance")
            return
        try:
            a, b = self._load(old, self.blobs[0]), self._load(new, self.blobs[1])
        except (TypeError, ValueError):
            self.found.unknown.append(f"{place} has a type that cannot be read")
            return
        dtypes = [node["dtype"] for node in (old, new) if isinstance(node, dict)]
        if a.shape != b.shape:
            self._differs(f"{place} had shape {a.shape}, and has {b.shape}")
        elif len(set(dtypes)) > 1:
            self._differs(f"{place} was {dtypes[0]}, and is {dtypes[1]}")
        else:
            inexact = "float" in dtypes[0] or "complex" in dtypes[0]
            default = TOLERANCE["float64"] if dtypes[0].endswith(("128", "256")) else COARSEST_TOLERANCE
            self._values(a, b, TOLERANCE.get(dtypes[0], default) if inexact else 0, place)

    def _load(self, node: Any, blob: Path) -> Any:
        if not isinstance(node, dict):
            return np.array(node, dtype=float)
        array = np.fromfile(blob, np.dtype(node["stored"]), math.prod(node["shape"]), offset=node["offset"])
        return array.reshape(node["shape"])

    def _values(self, old: Any, new: Any, tolerance: float, place: str) -> None:
        equal = (old == new) | ((old != old) & (new != new))
        if equal.all():
            return
        self.found.exact = False
        a, b = (side.astype(np.result_type(side, np.float64)) for side in (old, new))
        with np.errstate(all="ignore"):
            gap = np.where(equal, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
            size = np.where(np.isfinite(a) & ~(equal & (np.abs(a) >= MASK_SIZE)), np.abs(a), 0)
            overall = np.linalg.norm(gap) / np.linalg.norm(size)
            if self._is_tf32(tolerance) and overall < TF32_ERROR:
                tolerance = TOLERANCE["float16"]
            wrong = gap > tolerance * (size + size.mean()) if tolerance else ~equal
        if not wrong.any():
            return
        worst = tuple(int(i) for i in np.unravel_index(np.argmax(np.where(wrong, gap, -1)), gap.shape))
        change = f"was {old[worst].item():.6g}, and is {new[worst].item():.6g}"
        if not worst:
            self._differs(f"{place} {change}")
            return
        error = f" by {100 * overall:.2g}% relative error" if overall < 0.995 else ""
        self._differs(
            f"{place} differs{error}, in {int(wrong.sum()):,} of {wrong.size:,} values; "
            f"the furthest, at {list(worst)}, {change}"
        )


def _shared(old: str, new: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _scrubbed(*texts: str) -> list[str]:
    return list(Scrubber().whole({"texts": texts})["texts"])


def _print_alike(old: str, new: str) -> bool:
    """A number that was rounded for printing may be off by one in its last digit, if it has three or more."""
    was, now = (_DECIMAL.split(" ".join(line.split())) for line in (old, new))
    if was[::2] != now[::2]:
        return False
    for a, b in zip(was[1::2], now[1::2], strict=True):
        _, digits, exponent = decimal.Decimal(a).as_tuple()
        last_digit = 10.0 ** min(300, int(exponent)) if len(digits) >= 3 else 0
        if not math.isclose(float(a), float(b), rel_tol=TOLERANCE["float32"], abs_tol=1.01 * last_digit):
            return False
    return True


def _float_tolerance(*values: float) -> float:
    # A float that came from `.item()` has only its tensor's precision.
    with np.errstate(all="ignore"):
        single = np.array_equal(np.array(values, np.float32), np.array(values), equal_nan=True)
    whole = all(value.is_integer() for value in values)
    return TOLERANCE["float32" if single and not whole else "float64"]


def _shown(node: Any) -> str:
    if isinstance(node, dict | list):
        return f"{'an' if _kind(node) == 'array' else 'a'} {_kind(node)}"
    return repr(node[:40] + "…" if isinstance(node, str) and len(node) > 40 else node)
