"""What the words of a ticket may name: a distribution, a part of the system, or neither."""

import functools
import importlib.metadata
import re
from collections.abc import Mapping

from packaging.utils import canonicalize_name

from kit.features.scripts.install_lines import index_requirement

# What dumps and people call a distribution, where that is not its name.
_LABELS = {
    "pytorch": "torch",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "dateutil": "python-dateutil",
    "bs4": "beautifulsoup4",
    "pil": "pillow",
    "lxml-etree": "lxml",
    "pytables": "tables",
    "yaml": "pyyaml",
    "cv2": "opencv-python-headless",
    "attr": "attrs",
    "cpython": "python",
    "python3": "python",
    "py": "python",
}
_SYSTEM = re.compile(
    r"python(?:-.*)?(?<!dateutil)(?<!dotenv)(?<!multipart)|pypy|pip|setuptools|wheel|uv|poetry|(?:ana|mini)?conda|mamba"
    r"|os(?:-.*)?|platform|system|machine|kernel|release|commit|build|linux|ubuntu|debian|centos|fedora|rhel|wsl2?"
    r"|windows|mac(?:-?os)?(?:-?x)?|osx|darwin|(?:cuda|cudnn|nvidia|rocm|hip|miopen)(?:-.*)?|nccl|driver|gpu|cpu|xla"
    r"|g?libc|gcc|clang|llvm|msvc|cmake|rustc?|java|node|docker|(?:open)?blas|lapack|mkl|openmp|libhdf5|libnetcdf"
    r"|bogomips|microcode|chrome|firefox|postgres(?:ql)?|mysql|sqlite"
)
_ENGLISH = re.compile(
    r"an?|the|this|that|these|those|my|our|your|its?|i|we|you|they|is|are|was|were|be|been|ha(?:s|ve|d)|do(?:es)?|did"
    r"|in|on|at|to|of|for|from|with(?:out|in)?|by|via|under|over|into|since|after|before|until|till|between|than|then"
    r"|vs|versus|and|n?or|but|not?|as|if|when|while|whereas|where|so|also|only|even|just|both|either|all|any|each|same"
    r"|now|still|again|here|there|about|around|like|up|down|back|through|against|above|below|least|most|e-g|i-e|eg|ie"
    r"|old(?:er|est)?|new(?:er|est)?|late(?:r|st)|earlier|last|first|next|previous|prior|current|recent|stable|other"
    r"|good|bad|fast(?:er)?|slow(?:er|s|down)?|fine|ok|worse|better|versions?|ver|v|releases?|tag|branch|main|master"
    r"|(?:up|down)grades?|updates?|uses?|try|runs?|takes?|took|works?|gives?|gets?|got|shows?|see|pin|install|bump"
    r"|fix(?:es)?|regressions?|performance|perf|bug|issue|results?|output|times?|timings?|total|mean|case|however|note"
    r"|library|package|future|upcoming|head|dev|nightly|pre|post|[a-z]{2,}(?:ed|ing|ly)"
)


def distribution(word: str) -> str | None:
    """Return the canonical name that a word would stand for, if it can be a name."""
    requirement = index_requirement(word)
    if not requirement or requirement.name != word or not re.search(r"[A-Za-z]{2}", word):
        return None
    name = canonicalize_name(word)
    return _LABELS.get(name, name)


def is_system(name: str) -> bool:
    return bool(_SYSTEM.fullmatch(name))


def is_english(word: str) -> bool:
    """Say whether a word that stands before a version is likelier to be prose than a name."""
    return bool(_ENGLISH.fullmatch(canonicalize_name(word)))


def installed_as(module: str) -> str | None:
    """Return the one installed distribution that provides a module."""
    names = {canonicalize_name(name) for name in _installed().get(module, []) if name}
    return names.pop() if len(names) == 1 else None


@functools.cache
def _installed() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()
