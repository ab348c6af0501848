"""Find the package that gives an import, by looking into the wheels that an index publishes. Nothing is installed."""

import contextlib
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import KitError
from kit.envs.indexes import Indexes
from kit.envs.releases import PublishedWheel, published_wheel

BLOCK = 1 << 18
MAX_BYTES = 64 << 20
# The names of a module that has any of these may come from its other files.
_DYNAMIC = re.compile(rb"import \*|__getattr__|lazy|globals\(\)|sys\.modules", re.IGNORECASE)


def provider(
    module: str, used: Collection[str], candidates: Iterable[str], sources: Indexes, is_vouched: Callable[[str], bool]
) -> str | None:
    """Return the first candidate whose newest wheel has the module, and in it a name that a script uses.

    The names tell a published `utils` from a file of that name which only the script's author has. Where the script
    uses none, something else must vouch for the package.
    """
    for name in dict.fromkeys(candidates):
        with _newest_wheel(name, sources) as wheel:
            files = _files_of(module, wheel) if wheel else []
            if wheel and files and ((used and _has_any(set(used), files, wheel)) or is_vouched(name)):
                return name
    return None


def dependencies(package: str, sources: Indexes) -> set[str]:
    """Return the packages that the newest wheel of this one asks for, with any of its extras."""
    with _newest_wheel(package, sources) as wheel:
        for name in wheel.namelist() if wheel else ():
            if wheel and re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                lines = parse_email(_read(wheel, name))[0].get("requires_dist", [])
                return {canonicalize_name(Requirement(line).name) for line in lines}
    return set()


@contextlib.contextmanager
def _newest_wheel(package: str, sources: Indexes) -> Iterator[zipfile.ZipFile | None]:
    """A wheel that cannot be read, now or in the block, is as good as none."""
    unreadable = contextlib.suppress(KitError, OSError, ValueError, zipfile.BadZipFile)
    with contextlib.ExitStack() as stack, unreadable:
        archive = None
        with unreadable:
            if wheel := published_wheel(package, sources):
                file: IO[bytes] = wheel.path.open("rb") if wheel.path else io.BufferedReader(_Remote(wheel), BLOCK)
                archive = zipfile.ZipFile(stack.enter_context(file))
        yield archive


def _files_of(module: str, wheel: zipfile.ZipFile) -> list[list[str]]:
    paths = [name.split("/") for name in wheel.namelist() if name.endswith((".py", ".so", ".pyd"))]
    return [path for path in paths if path[0].partition(".")[0] == module and (len(path) == 1 or path[0] == module)]


def _has_any(names: set[str], files: list[list[str]], wheel: zipfile.ZipFile) -> bool:
    """One is enough, since a script may also use a name that the newest release has dropped."""
    if names & {path[1].partition(".")[0] for path in files if len(path) > 1}:
        return True
    word = re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b".encode())
    fronts = [path for path in files if len(path) == 1 or (len(path) == 2 and path[1].startswith("__init__."))]
    front = b"\n".join(_read(wheel, "/".join(path)) for path in fronts)
    if word.search(front):
        return True
    others = sorted((path for path in files if path not in fronts), key=len) if _DYNAMIC.search(front) else []
    bytes_left = MAX_BYTES
    for name in map("/".join, others):
        bytes_left -= wheel.getinfo(name).file_size
        if bytes_left > 0 and word.search(_read(wheel, name)):
            return True
    return False


def _read(wheel: zipfile.ZipFile, name: str) -> bytes:
    with wheel.open(name) as file:
        return file.read(MAX_BYTES)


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
