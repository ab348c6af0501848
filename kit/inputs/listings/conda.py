"""Conda's packages, as their equivalents on PyPI."""

import re
import urllib.parse

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError
from kit.inputs.listings.listing import Listing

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
_BOUND = r"[<>=!~]*[\w.*+!]+"
_SPEC = re.compile(
    rf"(?:\S+::)?(?P<name>[\w.-]++) *(?P<version>(?:{_BOUND}(?:,{_BOUND})*)?)(?:[ =]+(?P<build>[\w.*+]+))?"
)


def add_spec(listing: Listing, spec: str) -> None:
    """Take `numpy`, `numpy=1.26`, `numpy>=1.26,<2`, `numpy=1.26.4=py311h64a7726_0` or an archive's URL."""
    if (path := urllib.parse.urlsplit(spec).path).endswith(ARCHIVES):
        spec = "=".join(path.rpartition("/")[2].removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2))
    match = _SPEC.fullmatch(re.sub(r"([<>=!~,]) +", r"\1", spec))
    if not match:
        raise InputError(f"{spec[:80]!r} is not a conda package. Write it as name=version.")
    version, build = match["version"], match["build"] or ""
    is_exact = build and re.fullmatch(r"=[\w.]+", version)
    add(listing, match["name"], f"={version}" if is_exact else version, build)


def add(listing: Listing, name: str, version: str, build: str) -> None:
    typed, name = f"{name} {version.lstrip('=')}".strip(), name.lower()
    if name == "python":
        listing.python = _specifier(re.sub(r"^=*(\d+\.\d+)\..*", r"\1", version))
    elif build.startswith("pypi"):
        listing.requirements.append(_requirement(name, version, typed))
    elif _is_python_package(name, build):
        listing.conda[typed] = _requirement(_ON_PYPI.get(canonicalize_name(name), name), version, typed)
    else:
        listing.left_out[typed] = "it is not a Python package"


def _is_python_package(name: str, build: str) -> bool:
    # Most Python packages name a Python in their build, and no other package does.
    is_known = canonicalize_name(name) in _ON_PYPI or ("py" in build and not name.startswith("_"))
    return is_known or not _NOT_PYTHON.fullmatch(name)


def _requirement(name: str, version: str, typed: str) -> Requirement:
    try:
        return Requirement(name + _specifier(version))
    except InvalidRequirement:
        raise InputError(f"{typed[:80]} has no equivalent as a requirement. Give it one version or range.") from None


def _specifier(version: str) -> str:
    """To conda, `=1.26` is any 1.26.x."""
    if not re.match(r"=?[\d*]", version):
        return version
    number = version.lstrip("=").removesuffix("*").removesuffix(".")
    is_series = version.endswith("*") or re.fullmatch(r"\d+(\.\d+)?", number)
    return number and f"=={number}{'.*' if is_series else ''}"
