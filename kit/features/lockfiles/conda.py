"""Conda's packages, as their equivalents on PyPI."""

import re
import urllib.parse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.features.lockfiles.listing import Listing

ARCHIVES = (".conda", ".tar.bz2")
_ON_PYPI = {
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "torchtriton": "triton",
    "pytorch-geometric": "torch-geometric",
    "pyg": "torch-geometric",
    "tensorflow-base": "tensorflow",
    "matplotlib-base": "matplotlib",
    "numpy-base": "numpy",
    "seaborn-base": "seaborn",
    "geopandas-base": "geopandas",
    "dask-core": "dask",
    "pyarrow-core": "pyarrow",
    "nbconvert-core": "nbconvert",
    "ray-core": "ray",
    "pytables": "tables",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "msgpack-python": "msgpack",
    "brotli-python": "brotli",
    "psycopg2": "psycopg2-binary",
    "pyqt": "pyqt5",
    "python-blosc": "blosc",
    "python-blosc2": "blosc2",
    "python-build": "build",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
}
# C libraries and tools. PyPI has unrelated packages under many of these names.
_NOT_PYTHON = re.compile(
    r"_.*|lib(?!rosa|cst|clang$|tmux|sass$).*|(?:cuda|xorg|aws|font|fonts|gcc|gxx|gfortran|binutils|sysroot|r)[-_].*"
    r"|.*[-_](?:linux|osx|win)-\w+|.*-(?:mutex|openmp|compiler|cpp)|python[-_]abi|pytorch-cuda|cpuonly|cudatoolkit"
    r"|cudnn|nccl|(?:open)?blas|lapack|(?:no)?mkl|tbb|openssl|ca-certificates|tzdata|tk|sqlite|readline|ncurses|zlib"
    r"|bzip2|xz|zstd|lz4-c|brotli|blosc|snappy|xxhash|yaml|icu|expat|gmp|mpc|mpfr|hdf[45]|jpeg|openjpeg|freetype"
    r"|ffmpeg|graphviz|flatbuffers|re2|orc|zeromq|krb5|curl|glib|dbus|qt\d?(?:-main)?|pandoc|nodejs|git|make|gcc|gxx"
    r"|compilers|rust|vc|ucrt|conda|mamba"
)
# A match spec is `channel::name version build[key=value, ...]`, and `=` may stand for either space.
_BOUND = r"[<>=!~]*[\w.*+!]+"
_SPEC = re.compile(
    rf"(?:\S+::)?(?P<name>[\w.-]++) *(?P<version>(?:{_BOUND}(?:[,|]{_BOUND})*)?)(?:[ =]+(?P<build>[\w.*+]+))?"
    r" *(?:\[(?P<keys>.*)\])?"
)
_KEY = re.compile(r"""(\w+) *= *(?:'([^']*)'|"([^"]*)"|([^,'" ]+))""")
_FREE_THREADED_BUILD = re.compile(r".*cp3\d+t")


def add_spec(listing: Listing, spec: str) -> None:
    """Take a match spec, such as `numpy=1.26.4=py311h64a7726_0` or `numpy[version='<2']`, or an archive's URL."""
    if (path := urllib.parse.urlsplit(spec.partition("[")[0]).path).endswith(ARCHIVES):
        spec = "=".join(path.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2))
    match = _SPEC.fullmatch(re.sub(r" *([,|]) *|([<>=!~]) +", r"\1\2", spec))
    if not match or _KEY.sub("", match["keys"] or "").strip(", "):
        raise InputError(f"{spec[:80]!r} is not a conda package. Write it as name=version.")
    keys = {key: "".join(values) for key, *values in _KEY.findall(match["keys"] or "")}
    version = match["version"]
    if match["build"] and re.fullmatch(r"=[\w.]+", version):
        version = f"={version}"
    add(listing, match["name"], keys.get("version", version), keys.get("build", match["build"] or ""))


def add(listing: Listing, name: str, version: str, build: str) -> None:
    typed, name = f"{name} {version.lstrip('=')}".strip(), name.lower()
    if name == "python-freethreading" or (name in ("python", "python_abi") and _FREE_THREADED_BUILD.match(build)):
        listing.is_free_threaded = True
    if name in ("python", "python-freethreading"):
        listing.python = _specifier(re.sub(r"^=*(\d+\.\d+)(\.[\w*]*)?$", r"=\1", version)) or listing.python
        return
    if not (build.startswith("pypi") or _is_python_package(name, build)):
        listing.left_out[typed] = "it is not a Python package"
        return
    try:
        if build.startswith("pypi"):
            listing.requirements.append(Requirement(name + _specifier(version)))
        else:
            listing.conda[typed] = Requirement(_ON_PYPI.get(canonicalize_name(name), name) + _specifier(version))
    except InvalidRequirement:
        listing.left_out[typed] = "no Python package can have that version"


def _is_python_package(name: str, build: str) -> bool:
    # Most Python packages name a Python in their build, and no other package does.
    is_known = canonicalize_name(name) in _ON_PYPI or ("py" in build and not name.startswith("_"))
    return is_known or not _NOT_PYTHON.fullmatch(name)


def _specifier(version: str) -> str:
    """Of alternatives, the one that reaches the newest release is taken, as conda would."""
    newest = max(version.split("|"), key=lambda choice: ("<" not in choice and ">" in choice, _numbers(choice)))
    return ",".join(filter(None, map(_bound, newest.split(","))))


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text.rpartition(",")[2])]


def _bound(text: str) -> str:
    """To conda, `=1.26` and `1.26*` are any 1.26.x, and a bare `1.26` is that release alone."""
    number = text.lstrip("<>=!~")
    sign, series = text.removesuffix(number), number.removesuffix("*").removesuffix(".")
    if not series:
        return ""
    is_series = series != number or (sign == "=" and re.fullmatch(r"\d+(\.\d+)?", series))
    if sign in ("", "=", "==", "!="):
        return f"{'!=' if sign == '!=' else '=='}{series}{'.*' if is_series else ''}"
    return sign + series
