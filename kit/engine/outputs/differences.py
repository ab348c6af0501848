"""Compare two saved outputs, in full. What cannot be compared is named, never passed over.

Types, shapes, dtypes, names, labels, categories, time zones and missing values must be equal, and so must an image's
mode and palette. An array's device and order in memory need not be, and all kinds of dict count as one type. The
address in a repr and the path of the side's own folder (`KIT_SIDE_FOLDER`) are left out.

These are unknown: a dict with its keys in another order (an `OrderedDict` is then different), unequal floating arrays
and structures that are too large to save, a DTensor that is spread over ranks, and objects of other types, though one
that converts to an array can still differ.

Of a script, a difference in what a library prints is unknown, since it may be only a notice. So is a variable that only
one side has. A library's standard error, and what native code or a child process prints, are not seen. If the script
reads no clock, only the variables of its last statement count.
"""

import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lazy_loader

from kit.base.credentials import is_secret
from kit.base.privacy import Scrubber
from kit.engine.outputs import rounding
from kit.engine.outputs.rounding import Gap
from kit.worker.texts import DECIMAL

# Most outputs that are not arrays are compared without it.
np = lazy_loader.load("numpy")

MAX_PLACES = 100
# This much text on either side of a difference is searched for secrets.
AROUND = 4000
NOTE = repr("kit_note")
_DTYPES = {bool: "bool", int: "int64", float: "float64"}
_UNTOLD = "which may or may not be rounding"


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
    trees = [_without_note(json.loads(path.read_text())) for path in (old, new)]
    if trees == [None, None]:
        walker.found.unknown.append("the timed function returns nothing")
    elif _kind(trees[0]) == _kind(trees[1]) == "evidence":
        walker.evidence(trees[0], trees[1])
    else:
        walker.walk(trees[0], trees[1], "output")
    return walker.found


def kind_of(saved: Path) -> str:
    tree = json.loads(saved.read_text())
    return str(tree["type"]) if _kind(tree) == "typed" else _kind(tree)


def note_in(saved: Path) -> str:
    """Return what a workload tells the report under the key `kit_note`, which is not compared."""
    tree = json.loads(saved.read_text())
    note = tree["items"].get(NOTE, "") if _kind(tree) == "mapping" else ""
    return note[:200] if isinstance(note, str) else ""


def _without_note(tree: Any) -> Any:
    if _kind(tree) == "mapping" and isinstance(tree["items"].get(NOTE), str):
        del tree["items"][NOTE]
        return tree if tree["items"] else None
    return tree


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
        if len(self.found.differences) >= MAX_PLACES:
            return
        if "opaque" in kinds:
            self.found.unknown.append(f"{place} is {(old if kinds[0] == 'opaque' else new)['type']}")
        elif "shard" in kinds:
            self.found.unknown.append(f"{place} is spread over the ranks, and only the first one's part was saved")
            if kinds[0] == kinds[1] and old["placement"] == new["placement"]:
                self.walk(old["local"], new["local"], place)
        elif "partial" in kinds:
            name = (old if kinds[0] == "partial" else new)["type"]
            self.found.unknown.append(f"{place} is {_a(name)}, which can be read only in part")
            if kinds[0] == kinds[1]:
                self.walk(old["content"], new["content"], place)
        elif "array" in kinds and {*kinds} <= {"array", "number"}:
            self._arrays(old, new, place)
        elif kinds[0] != kinds[1] or type(old) is not type(new):
            self._differs(f"{place} was {_shown(old)}, and is {_shown(new)}")
        elif kinds[0] == "typed":
            self._typed(old, new, place)
        elif kinds[0] == "mapping":
            self._mappings(old, new, place)
        elif kinds[0] == "sequence":
            self._sequences(old, new, place)
        elif isinstance(old, float):
            self._floats(old, new, place)
        elif old != new and isinstance(old, str):
            self._texts(old, new, place)
        elif old != new:
            self._differs(f"{place} was {old!r}, and is {new!r}")

    def _typed(self, old: dict[str, Any], new: dict[str, Any], place: str) -> None:
        if old["type"] != new["type"]:
            self._differs(f"{place} was {_shown(old)}, and is {_shown(new)}")
        elif "fields" in old and "fields" in new and old["fields"] != new["fields"]:
            self._differs(f"{place} had the fields {old['fields']}, and has {new['fields']}")
        else:
            self.walk(old["content"], new["content"], place)

    def _texts(self, old: str, new: str, place: str) -> None:
        shared = _shared(old, new)
        old, new = _around_difference(old, new)
        if old == new:
            self._differs(f"{place} differs in a part that is hidden")
            return
        start = max(0, _shared(old, new) - 10)
        at = f", from character {shared - 10}" if start else ""
        self._differs(f"{place} was {_shown(old[start:])}, and is {_shown(new[start:])}{at}")

    def evidence(self, old: dict[str, Any], new: dict[str, Any]) -> None:
        """Anything that a script prints or leaves can differ, but only a result can show that the sides agree."""
        self.found.compared += self._variables(old["first_values"], new["first_values"])
        certain = len(self.found.differences)
        self._printed(old["printed"], new["printed"])
        if old["prints_results"] and new["prints_results"]:
            self.found.compared.append("the lines that it prints without a timing")
        names = self._variables(old["variables"], new["variables"])
        self.found.compared += [name for name in names if name in old["result_names"]]
        # A script that repeats something for a fixed time ends in another state on the slower side.
        if old["calls"] != new["calls"] and (later := self.found.differences[certain:]):
            del self.found.differences[certain:]
            self.found.unknown.append(f"the sides made unequal numbers of passes, and {later[0]}")
        if old["printed_by_libraries"] != new["printed_by_libraries"]:
            self.found.unknown.append("a library prints different text, which may be a result or only a notice")
        if not self.found.compared:
            self.found.unknown.append("the script prints no result in full, and leaves none in a variable")

    def _variables(self, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
        """Return the names of those that were compared."""
        self.found.unknown += [f"only one side has {name}" for name in sorted(old.keys() ^ new.keys())]
        names = [name for name in old if name in new and (old[name], new[name]) != (None, None)]
        for name in names:
            self._named(name, old[name], new[name], name)
        return names

    def _named(self, name: str, old: Any, new: Any, place: str) -> None:
        if not (isinstance(old, str) and is_secret(name, old)):
            self.walk(old, new, place)
        elif old != new:
            self._differs(f"{place} differs, and is hidden")

    def _printed(self, old: dict[str, str], new: dict[str, str]) -> None:
        if old == new:
            return
        self.found.exact = False
        lines = old["text"].split("\n"), new["text"].split("\n")
        # Decimals of other lengths move the point from which only digests were kept.
        is_cut_apart = len(lines[0]) != len(lines[1]) and bool(old["rest"] and new["rest"])
        pairs = (
            zip(lines[0][:-1], lines[1][:-1], strict=False)
            if is_cut_apart
            else itertools.zip_longest(*lines, fillvalue="")
        )
        has_doubt = False
        for was, now in (pair for pair in pairs if pair[0] != pair[1]):
            gap = _gap_of_lines(was, now, self.tf32)
            if gap == Gap.REAL or (gap == Gap.DOUBTFUL and not has_doubt):
                has_doubt |= gap == Gap.DOUBTFUL
                was, now = _around_difference(was, now)
                start = max(0, _shared(was, now) - 80)
                self._note(gap, f"it printed {was[start:][:120]!r}, and prints {now[start:][:120]!r}")
            if len(self.found.differences) >= MAX_PLACES:
                return
        if old["words"] != new["words"] and not is_cut_apart and bool(old["rest"]) == bool(new["rest"]):
            self._differs(f"what it prints differs after line {len(lines[0]) - 1:,}")
        elif old["rest"] != new["rest"] or len(lines[0]) != len(lines[1]):
            self.found.unknown.append(f"what it prints differs after line {len(lines[0]) - 1:,}, {_UNTOLD}")

    def _differs(self, text: str) -> None:
        self.found.differences.append(text)

    def _note(self, gap: Gap, text: str) -> None:
        if gap == Gap.REAL:
            self._differs(text)
        elif gap == Gap.DOUBTFUL:
            self.found.unknown.append(f"{text}, {_UNTOLD}")

    def _mappings(self, old: dict[str, Any], new: dict[str, Any], place: str) -> None:
        was, now = old["items"], new["items"]
        for key in {**was, **now}:
            if key in was and key in now:
                self._named(key, was[key], now[key], f"{place}[{key}]")
            else:
                self._differs(f"{place}[{key}] is {'gone' if key in was else 'new'}")
        if was.keys() == now.keys() and list(was) != list(now):
            notes = self.found.differences if old["is_ordered"] and new["is_ordered"] else self.found.unknown
            notes.append(f"{place} has its keys in another order")

    def _sequences(self, old: list[Any], new: list[Any], place: str) -> None:
        if len(old) != len(new):
            self._differs(f"{place} had {len(old)} items, and has {len(new)}")
        elif (shape := _shape_of_floats(old)) and shape == _shape_of_floats(new):
            self._floats(old, new, place)
        else:
            for index, (a, b) in enumerate(zip(old, new, strict=True)):
                self.walk(a, b, f"{place}[{index}]")

    def _floats(self, old: Any, new: Any, place: str) -> None:
        if old != new and isinstance(old, float) and rounding.are_plainly_rounded(old, new):
            self.found.exact = False
        elif old != new:
            was, now = np.array(old), np.array(new)
            self._values(was, now, rounding.of_floats(was, now, self.tf32), place)

    def _arrays(self, old: Any, new: Any, place: str) -> None:
        """One of them may be a plain number, which equals a numpy scalar of its own type."""
        shapes = [tuple(node["shape"]) if isinstance(node, dict) else () for node in (old, new)]
        dtypes = [node["dtype"] if isinstance(node, dict) else _DTYPES[type(node)] for node in (old, new)]
        digests = [node.get("digest") if isinstance(node, dict) else None for node in (old, new)]
        precision = rounding.precision_of(dtypes[0])
        if shapes[0] != shapes[1]:
            self._differs(f"{place} had shape {shapes[0]}, and has {shapes[1]}")
        elif dtypes[0] != dtypes[1]:
            self._differs(f"{place} was {dtypes[0]}, and is {dtypes[1]}")
        elif digests[0] != digests[1] and all(digests) and not precision:
            self._differs(f"{place} differs, and is too large to say where")
        elif digests[0] != digests[1]:
            self.found.unknown.append(f"{place} is too large to compare within a tolerance")
        elif not digests[0]:
            self._contents(old, new, precision, place)

    def _contents(self, old: Any, new: Any, precision: rounding.Precision | None, place: str) -> None:
        try:
            was, now = _load(old, self.blobs[0]), _load(new, self.blobs[1])
        except (TypeError, ValueError, OverflowError):
            self.found.unknown.append(f"{place} has a type that cannot be read")
            return
        if (differs := rounding.unequal(was, now)).any():
            gaps = rounding.of_arrays(was, now, precision, self.tf32) if precision else differs * int(Gap.REAL)
            self._values(was, now, gaps, place)

    def _values(self, old: Any, new: Any, gaps: Any, place: str) -> None:
        self.found.exact &= not rounding.unequal(old, new).any()
        if (gap := Gap(int(gaps.max()))) == Gap.ROUNDING:
            return
        wrong = gaps == gap
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(np.abs(old.astype(np.result_type(old, np.float64)) - new), nan=np.inf)
        worst = tuple(int(i) for i in np.unravel_index(np.argmax(np.where(wrong, distance, -1)), wrong.shape))
        change = _change(old[worst].item(), new[worst].item())
        if not worst:
            self._note(gap, f"{place} {change}")
            return
        overall = rounding.relative_error(old, new)
        error = f" by {100 * overall:.2g}% overall" if 0 < overall < 0.995 else ""
        count = f"in {int(wrong.sum()):,} of {wrong.size:,} values"
        self._note(gap, f"{place} differs{error}, {count}; the one that moved most, at {list(worst)}, {change}")


def _load(node: Any, blob: Path) -> Any:
    if not isinstance(node, dict):
        return np.array(node, _DTYPES[type(node)])
    array = np.fromfile(blob, np.dtype(node["stored"]), math.prod(node["shape"]), offset=node["offset"])
    return array.reshape(node["shape"])


def _shape_of_floats(node: Any) -> tuple[int, ...] | None:
    """Return the shape of nested lists that are an array of floats in all but name."""
    if not isinstance(node, list):
        return () if isinstance(node, float) else None
    first = _shape_of_floats(node[0]) if node else None
    is_regular = first is not None and all(_shape_of_floats(item) == first for item in node[1:])
    return (len(node), *first) if is_regular and first is not None else None


def _change(old: Any, new: Any) -> str:
    """Six digits are shown, unless the number is whole or that would hide most of the change."""
    if isinstance(old, int) or max(abs(old), abs(new)) >= 1e6 or f"{old:.6g}" == f"{new:.6g}":
        return f"was {old}, and is {new}"
    return f"was {old:.6g}, and is {new:.6g}"


def _shared(old: str, new: str) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _around_difference(old: str, new: str) -> list[str]:
    """A secret is hidden before the text is cut for showing, since its tail alone could not be recognised."""
    shared = _shared(old, new)
    texts = [text[max(0, shared - AROUND) : shared + AROUND] for text in (old, new)]
    return list(Scrubber().whole({"texts": texts})["texts"])


def _gap_of_lines(old: str, new: str, tf32: bool) -> Gap:
    was, now = DECIMAL.split(old), DECIMAL.split(new)
    if [text.split() for text in was[::2]] != [text.split() for text in now[::2]]:
        return Gap.REAL
    gaps = (rounding.of_printed(a, b, tf32) for a, b in zip(was[1::2], now[1::2], strict=True) if a != b)
    # If only spaces differ, a number on another line may have widened its column.
    return max(gaps, default=Gap.DOUBTFUL)


def _a(name: str) -> str:
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"


def _shown(node: Any) -> str:
    if isinstance(node, dict):
        return _a(str(node.get("type", node["kind"])))
    if isinstance(node, list):
        return "a list"
    return repr(node[:40] + "…" if isinstance(node, str) and len(node) > 40 else node)
