"""Find the package that gives an import, by looking into the wheels that an index publishes. Nothing is installed."""

import contextlib
import io
import re
import zipfile
from collections.abc import Collection, Iterable
from typing import Any

from kit.base.errors import KitError
from kit.envs.indexes import Indexes
from kit.envs.releases import PublishedWheel, published_wheel

BLOCK = 1 << 18
MAX_BYTES = 64 << 20
# The names of a module that has any of these cannot be read off its source.
_DYNAMIC = re.compile(r"import \*|__getattr__|lazy|globals\(\)|sys\.modules", re.IGNORECASE)


def provider(module: str, used: Collection[str], candidates: Iterable[str], sources: Indexes) -> str | None:
    """Return the first candidate whose newest wheel has the module, and in it the names that a script uses.

    The names tell a published `utils` from a file of that name which only the script's author has.
    """
    for name in dict.fromkeys(candidates):
        with contextlib.suppress(KitError, OSError, ValueError, zipfile.BadZipFile):
            if wheel := published_wheel(name, sources):
                with wheel.path.open("rb") if wheel.path else io.BufferedReader(_Remote(wheel), BLOCK) as file:
                    if _gives(zipfile.ZipFile(file), module, used):
                        return name
    return None


def _gives(wheel: zipfile.ZipFile, module: str, used: Collection[str]) -> bool:
    paths = [name.split("/") for name in wheel.namelist() if name.endswith((".py", ".so", ".pyd"))]
    own = [path for path in paths if path[0].partition(".")[0] == module and (len(path) == 1 or path[0] == module)]
    submodules = {path[1].partition(".")[0] for path in own if len(path) > 1}
    wanted = {name for name in used if not name.startswith("__")} - submodules
    if not (own and wanted):
        return bool(own)
    front = next((path for path in own if path in ([module, "__init__.py"], [f"{module}.py"])), None)
    if front is None:
        # A compiled module cannot be read, and a namespace package has nothing but its submodules.
        return any(len(path) == 1 for path in own) or "__init__" in submodules
    with wheel.open("/".join(front)) as file:
        source = file.read(MAX_BYTES).decode(errors="replace")
    # A script may also use a name that the newest release has dropped.
    return bool(_DYNAMIC.search(source) or set(used) & (submodules | set(re.findall(r"\w+", source))))


class _Remote(io.RawIOBase):
    """A wheel that is read by range requests. A server that has none sends it whole, once."""

    def __init__(self, wheel: PublishedWheel) -> None:
        self.wheel, self.position, self.size = wheel, 0, 0
        self.whole: bytes | None = None
        self._range(0, 1)

    def _range(self, start: int, length: int) -> bytes:
        if self.whole is None:
            with self.wheel.get({"Range": f"bytes={start}-{start + length - 1}"}) as answer:
                answer.raise_for_status()
                data: bytes = answer.raw.read(MAX_BYTES, decode_content=True)
            if answer.status_code == 206:
                self.size = int(answer.headers.get("Content-Range", "").rpartition("/")[2])
                return data[:length]
            self.whole, self.size = data, len(data)
        return self.whole[start : start + length]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self.size - self.position)
        data = self._range(self.position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
