"""Save what a workload returned as JSON and raw bytes, which any other environment can read safely."""

from __future__ import annotations

import ctypes
import dataclasses
import enum
import hashlib
import json
import numbers
import os
import sys
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping, Set
from typing import Any, BinaryIO, NamedTuple

from . import labelled, texts
from .labelled import is_a

MAX_BYTES = 256 << 20
MAX_ITEMS = 1_000_000
# Nobody asked for a script's variables to be compared, so a large nested one is not worth a wait.
MAX_ITEMS_OF_VARIABLE = 20_000
# An array is copied this many values at a time, so that saving a large one takes little memory.
PIECE = 1 << 20
MAX_DEPTH = 40
# Text past this total is kept as its start and a digest.
MAX_CHARACTERS = 8 << 20
_PRINTED = ("datetime", "pathlib", "uuid", "fractions", "decimal")
_PLAIN = {type(None), bool, int, float, str}
_SEQUENCES = (tuple, range, deque)
_TOO_LARGE = {"kind": "opaque", "type": "a structure too large to compare"}


class Evidence(NamedTuple):
    """A script returns nothing. This is what its timed lines first gave, and what it left after so many timed calls."""

    first_values: dict[str, Any]
    calls: int
    printed: dict[str, str]
    variables: dict[str, Any]
    printed_by_libraries: dict[str, str]
    # What can show that the results are the same. The rest, such as a count of steps, can only show a difference.
    prints_results: bool
    result_names: list[str]


def save(output: Any, path: str) -> None:
    """Write `path` with the structure, and `path.bin` with the contents of its arrays."""
    with open(path + ".bin", "wb") as blob:
        if isinstance(output, Evidence):
            tree: Any = {"kind": "evidence", **output._asdict()}
            for part, most in (("first_values", MAX_ITEMS), ("variables", MAX_ITEMS_OF_VARIABLE)):
                tree[part] = {name: _Encoder(blob, most).encode(value, 0) for name, value in tree[part].items()}
        else:
            tree = _Encoder(blob, MAX_ITEMS).encode(output, 0)
    with open(path + ".draft", "w") as file:
        json.dump(tree, file)
    os.replace(path + ".draft", path)


def _typed(name: str, content: Any) -> dict[str, Any]:
    return {"kind": "typed", "type": name, "content": content}


def _partial(name: str, content: Any) -> dict[str, Any]:
    """Such content can show a difference, but not that there is none."""
    return {"kind": "partial", "type": name, "content": content}


class _Encoder:
    """Plain values stay as they are. Everything else becomes an object with a `kind`."""

    def __init__(self, blob: BinaryIO, most_items: int) -> None:
        self.blob = blob
        self.most_items = most_items
        self.items = 0
        self.plain_items = 0
        self.characters = 0
        self.folders = texts.side_folders()
        # The containers that are being encoded, outermost first.
        self.around: list[int] = []

    def encode(self, value: Any, depth: int) -> Any:
        self.items += 1
        if depth > MAX_DEPTH or self.items > self.most_items:
            return _TOO_LARGE
        if value is None or type(value) in (bool, float):
            return value
        if id(value) in self.around:
            return _typed("reference to an outer container", len(self.around) - self.around.index(id(value)))
        self.around.append(id(value))
        try:
            return self._encode(value, depth + 1)
        except Exception:
            return {"kind": "opaque", "type": type(value).__name__}
        finally:
            self.around.pop()

    def _encode(self, value: Any, depth: int) -> Any:
        if isinstance(value, enum.Enum):
            return _typed(type(value).__name__, value.name or self.encode(value.value, depth))
        if is_a(value, "torch", "Tensor"):
            return self._tensor(value)
        if is_a(value, "numpy", "ndarray", "generic"):
            return self._array(value, depth)
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, float):
            return value
        if isinstance(value, numbers.Integral):
            return _integer(int(value))
        if isinstance(value, complex):
            return _typed("complex number", [value.real, value.imag])
        if isinstance(value, (bytes, bytearray)):
            return self._bytes(value)
        if isinstance(value, Mapping) and not is_a(value, "xarray", "Dataset"):
            return self._mapping(value, depth)
        if isinstance(value, Set):
            items = sorted(self._items(value, depth), key=json.dumps)
            return _typed("set", items) if self.items <= self.most_items else _TOO_LARGE
        if isinstance(value, list):
            return self._items(value, depth)
        if kind := next((kind for kind in _SEQUENCES if isinstance(value, kind)), None):
            fields = {"fields": list(value._fields)} if hasattr(value, "_fields") else {}
            return {**_typed(kind.__name__, self._items(value, depth)), **fields}
        return self._library_object(value, depth)

    def _bytes(self, value: bytes | bytearray) -> dict[str, Any]:
        name = "bytes object" if isinstance(value, bytes) else "bytearray"
        for folder in map(os.fsencode, self.folders):
            value = value.replace(folder, texts.SIDE_FOLDER.encode()) if folder in value else value
        return _typed(name, self._pieces([value], len(value), "uint8", "uint8", [len(value)]))

    def _text(self, text: str) -> str:
        text = texts.neutral(text, self.folders)
        self.characters += len(text)
        if len(text) < 1000 or self.characters <= MAX_CHARACTERS:
            return text
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
        return f"{text[:200]}… ({len(text):,} characters, digest {digest})"

    def _library_object(self, value: Any, depth: int) -> Any:
        name = type(value).__name__
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return _typed(name, self._mapping(fields, depth))
        if parts := labelled.parts(value):
            return _typed(parts[0], self._mapping(parts[1], depth))
        if type(value).__module__.partition(".")[0] in _PRINTED or labelled.is_pandas_scalar(value):
            # The text of a time has its offset but not its zone, and that of a period may not have its length.
            details = [getattr(value, detail, None) for detail in ("tzinfo", "freqstr")]
            return _typed(name, self._text(" ".join([str(value), *(str(detail) for detail in details if detail)])))
        if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            array = self._array(sys.modules["numpy"].asarray(value), depth)
            # DLPack is for objects that are an array and no more, such as JAX's. Others may have labels or units.
            is_whole = hasattr(value, "__dlpack__")
            return (
                _typed(f"{type(value).__module__.partition('.')[0]} array", array)
                if is_whole
                else _partial(name, array)
            )
        return {"kind": "opaque", "type": name}

    def _items(self, values: Any, depth: int) -> list[Any]:
        if self.plain_items + len(values) <= MAX_ITEMS and _PLAIN.issuperset(map(type, values)):
            # These are cheap, so even a variable may have many.
            self.plain_items += len(values)
            return [self._text(v) if type(v) is str else _integer(v) if type(v) is int else v for v in values]
        encoded = []
        for value in values:
            encoded.append(self.encode(value, depth))
            if self.items > self.most_items:
                break
        return encoded

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        items: dict[str, Any] = {}
        is_whole = True
        for key, item in zip(value, self._items(list(value.values()), depth)):
            shown = _key(key)
            name = texts.neutral(shown, self.folders)
            # A repr with an address or an ellipsis does not say what the object holds.
            is_whole &= isinstance(key, str) or not (" at 0x" in shown or "..." in shown)
            items[f"{name} (key {len(items)})" if name in items else name] = item
        mapping = {"kind": "mapping", "items": items, "is_ordered": isinstance(value, OrderedDict)}
        return mapping if is_whole else _partial("dict with objects as keys", mapping)

    def _array(self, value: Any, depth: int) -> Any:
        numpy = sys.modules["numpy"]
        if is_a(value, "numpy.ma", "MaskedArray"):
            parts = {"mask": numpy.ma.getmaskarray(value), "values": value.filled(numpy.zeros((), value.dtype))}
            return _typed("masked array", self._mapping(parts, depth))
        if isinstance(value, numpy.ndarray) and type(value).__module__.partition(".")[0] != "numpy":
            return _partial(type(value).__name__, self._array(numpy.asarray(value), depth))
        if value.dtype.names:
            return _typed("record array", self._mapping({name: value[name] for name in value.dtype.names}, depth))
        if value.dtype.kind in "mM":
            return _typed(f"{value.dtype.name} array", self._array(value.astype("int64"), depth))
        if isinstance(value, (numpy.str_, numpy.bytes_)):
            return self.encode(value.item(), depth)
        if value.dtype.kind not in "biufc":
            # The width of a text type follows from the longest text, which may hold the side's folder.
            name = "str" if value.dtype.kind == "U" else value.dtype.name
            return _typed(f"{name} array of shape {value.shape}", self._items(value.ravel().tolist(), depth))
        flat = numpy.asarray(value).flat
        pieces = (flat[start : start + PIECE].tobytes() for start in range(0, value.size, PIECE))
        return self._pieces(pieces, value.nbytes, value.dtype.name, value.dtype.str, list(value.shape))

    def _tensor(self, value: Any) -> dict[str, Any]:
        dtype = str(value.dtype).removeprefix("torch.")
        value = value.detach()
        if hasattr(value, "to_local"):
            return self._distributed(value)
        value = value.wait() if type(value).__name__ == "AsyncCollectiveTensor" else value
        layout = str(value.layout).removeprefix("torch.").replace("strided", "dense")
        if value.is_quantized or "sparse" in str(value.layout) or not value.is_contiguous():
            # A copy on the GPU would count towards the workload's memory.
            value = value.cpu()
        value = value.dequantize() if value.is_quantized else value
        value = value.to_dense() if "sparse" in str(value.layout) else value
        # numpy has no such types.
        widens = dtype.startswith(("bfloat", "float8"))
        pieces = (_tensor_bytes(piece.cpu(), widens) for piece in value.reshape(-1).split(PIECE))
        size = value.numel() * (4 if widens else value.element_size())
        stored = "float32" if widens else str(value.dtype).removeprefix("torch.")
        return _typed(f"{layout} tensor", self._pieces(pieces, size, dtype, stored, list(value.shape)))

    def _distributed(self, value: Any) -> dict[str, Any]:
        """Gathering a DTensor needs every rank, and only the first saves its output."""
        local = self._tensor(value.to_local())
        if value.device_mesh.size() == 1 or all(placement.is_replicate() for placement in value.placements):
            return local
        return {"kind": "shard", "placement": repr((value.device_mesh.shape, value.placements)), "local": local}

    def _pieces(self, pieces: Iterable[Any], size: int, dtype: str, stored: str, shape: list[int]) -> dict[str, Any]:
        array: dict[str, Any] = {"kind": "array", "dtype": dtype, "stored": stored, "shape": shape}
        if self.blob.tell() + size > MAX_BYTES:
            digest = hashlib.sha256()
            for piece in pieces:
                digest.update(piece)
            return {**array, "digest": digest.hexdigest()}
        array["offset"] = self.blob.tell()
        self.blob.writelines(pieces)
        return array


def _integer(value: int) -> Any:
    # Python refuses to write a very long one in decimal.
    return value if value.bit_length() < 4000 else _typed("long integer", hex(value))


def _key(key: Any) -> str:
    """Return its repr, as far as possible without numpy's, which changes between releases."""
    if type(key) is tuple:
        return f"({', '.join(map(_key, key))}{',' * (len(key) == 1)})"
    return repr(key.item() if type(key) not in _PLAIN and is_a(key, "numpy", "generic") else key)


def _tensor_bytes(value: Any, widens: bool) -> bytes:
    value = (value.float() if widens else value).resolve_conj().resolve_neg().contiguous()
    if value.numel() and not value.data_ptr():
        raise TypeError("A tensor that only wraps others has no memory of its own")
    return ctypes.string_at(value.data_ptr(), value.numel() * value.element_size())
