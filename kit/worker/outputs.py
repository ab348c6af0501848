"""Save what a workload returned as JSON and raw bytes, which any other environment can read safely."""

from __future__ import annotations

import ctypes
import dataclasses
import decimal
import enum
import hashlib
import json
import numbers
import os
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Set
from typing import Any, BinaryIO, NamedTuple

MAX_BYTES = 256 << 20
MAX_ITEMS = 1_000_000
# Nobody asked for a script's variables to be compared, so a large one is not worth a wait.
MAX_ITEMS_OF_VARIABLE = 20_000
# An array is copied this many values at a time, so that saving a large one takes little memory.
PIECE = 1 << 20
MAX_DEPTH = 40
# Text past this total is kept as its start and a digest.
MAX_CHARACTERS = 8 << 20
_PRINTED = ("datetime", "pathlib", "uuid", "fractions", "pandas._libs")


class Evidence(NamedTuple):
    """A script returns nothing. This is what its timed lines first gave, and what it left after so many timed calls."""

    first_values: dict[str, Any]
    calls: int
    printed: str
    variables: dict[str, Any]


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


def _is(value: Any, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


class _Encoder:
    """Plain values stay as they are. Everything else becomes an object with a `kind`."""

    def __init__(self, blob: BinaryIO, most_items: int) -> None:
        self.blob = blob
        self.most_items = most_items
        self.items = 0
        self.characters = 0
        # The containers that are being encoded, outermost first.
        self.around: list[int] = []

    def encode(self, value: Any, depth: int) -> Any:
        self.items += 1
        if depth > MAX_DEPTH or self.items > self.most_items:
            return {"kind": "opaque", "type": "a structure too large to compare"}
        if value is None or type(value) in (bool, float):
            return value
        if id(value) in self.around:
            return f"<the container {len(self.around) - self.around.index(id(value))} levels up>"
        self.around.append(id(value))
        try:
            return self._encode(value, depth + 1)
        except Exception:
            return {"kind": "opaque", "type": type(value).__name__}
        finally:
            self.around.pop()

    def _encode(self, value: Any, depth: int) -> Any:
        if isinstance(value, enum.Enum):
            return value.name
        if _is(value, "torch", "Tensor"):
            return self._tensor(value)
        if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
            return self._array(value, depth)
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, float):
            return value
        if isinstance(value, numbers.Integral):
            return int(value) if int(value).bit_length() < 4000 else hex(value)
        if isinstance(value, complex):
            return [value.real, value.imag]
        if isinstance(value, (bytes, bytearray)):
            return self._pieces([value], len(value), "uint8", "uint8", [len(value)])
        if isinstance(value, Mapping):
            return self._mapping(value, depth)
        if isinstance(value, Set):
            return sorted(self._items(value, depth), key=json.dumps)
        if isinstance(value, (list, tuple, range, deque)):
            return self._items(value, depth)
        return self._library_object(value, depth)

    def _text(self, text: str) -> str:
        self.characters += len(text)
        if len(text) < 1000 or self.characters <= MAX_CHARACTERS:
            return text
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]
        return f"{text[:200]}… ({len(text):,} characters, digest {digest})"

    def _library_object(self, value: Any, depth: int) -> Any:
        if _is(value, "pandas", "DataFrame"):
            columns = {f"{i}:{name}": value.iloc[:, i].to_numpy() for i, name in enumerate(value.columns)}
            return self._mapping({"index": value.index.to_numpy(), **columns}, depth)
        if _is(value, "pandas", "Series"):
            return self._mapping({"index": value.index.to_numpy(), "values": value.to_numpy()}, depth)
        if dataclasses.is_dataclass(value):
            return self._mapping({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, depth)
        if isinstance(value, decimal.Decimal) or type(value).__module__.startswith(_PRINTED):
            return str(value)
        if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            return self._array(sys.modules["numpy"].asarray(value), depth)
        return {"kind": "opaque", "type": type(value).__name__}

    def _items(self, values: Any, depth: int) -> list[Any]:
        encoded = []
        for value in values:
            encoded.append(self.encode(value, depth))
            if self.items > self.most_items:
                break
        return encoded

    def _mapping(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        keys = [repr(key.item() if _is(key, "numpy", "generic") else key) for key in value]
        return {"kind": "mapping", "items": dict(zip(keys, self._items(value.values(), depth)))}

    def _array(self, value: Any, depth: int) -> Any:
        if _is(value, "numpy.ma", "MaskedArray"):
            return self.encode(value.tolist(), depth)
        if value.dtype.kind in "mM":
            return self.encode(value.astype(value.dtype.str[1:3] + "[ns]").astype("int64"), depth)
        if value.dtype.kind not in "biufc":
            return self.encode(value.tolist(), depth)
        flat = sys.modules["numpy"].asarray(value).flat
        pieces = (flat[start : start + PIECE].tobytes() for start in range(0, value.size, PIECE))
        return self._pieces(pieces, value.nbytes, value.dtype.name, value.dtype.str, list(value.shape))

    def _tensor(self, value: Any) -> dict[str, Any]:
        dtype = str(value.dtype).removeprefix("torch.")
        value = value.detach()
        if hasattr(value, "to_local"):
            return self._distributed(value)
        value = value.wait() if type(value).__name__ == "AsyncCollectiveTensor" else value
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
        return self._pieces(pieces, size, dtype, stored, list(value.shape))

    def _distributed(self, value: Any) -> dict[str, Any]:
        """Gathering a DTensor needs every rank, and only the first saves its output."""
        local = self._tensor(value.to_local())
        if value.device_mesh.size() == 1 or all(each.is_replicate() for each in value.placements):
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


def _tensor_bytes(value: Any, widens: bool) -> bytes:
    value = (value.float() if widens else value).resolve_conj().resolve_neg().contiguous()
    if value.numel() and not value.data_ptr():
        raise TypeError("A tensor that only wraps others has no memory of its own")
    return ctypes.string_at(value.data_ptr(), value.numel() * value.element_size())
