"""What the words in a side mean."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kit.base.errors import InputError

_VARIABLE = re.compile(r"([A-Z_][A-Z0-9_]*)=(?!=)(.*)", re.DOTALL)
_SINGLE_EQUALS = re.compile(r"([A-Za-z0-9][\w.-]*)=(?!=)(.*)")
_PYTHON = re.compile(r"python==(\d+\.\d+(?:\.\d+)?t?)(?:\.\*)?", re.IGNORECASE)
_EXTRAS = re.compile(r"(.+)\[([\w.,-]+)\]")
_URL = re.compile(r"(git\+\w+|https?|file)://")
MAX_LABELLED = 6
ARCHIVES = (".whl", ".tar.gz", ".zip")
_LISTING = re.compile(r".*\.(txt|in|lock|toml|ya?ml|json|freeze)", re.IGNORECASE)
_FILE_NAME = re.compile(r".*\.(py|ipynb|cfg|ini|md|sh|csv|html|log|tgz|egg|so|pth?|safetensors)", re.IGNORECASE)


@dataclass(frozen=True)
class Checkout:
    """A folder or a file, as it is or as a revision has it."""

    path: Path
    revision: str | None = None
    # The extras and dependency groups that are typed after it in brackets.
    extras: tuple[str, ...] = field(default=(), compare=False)


@dataclass
class Words:
    """A side's words, sorted by kind."""

    requirements: list[Requirement] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    checkouts: list[Checkout] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    interpreter: Path | None = None
    host: bool = False
    # An environment file. The other words are laid over it.
    listing: Checkout | None = None

    @property
    def installs(self) -> bool:
        """Whether the kit builds the side's environment."""
        return not self.interpreter and bool(self.names_packages or self.python or self.listing)

    @property
    def names_packages(self) -> bool:
        return bool(self.requirements or self.archives or self.checkouts or self.urls)


def split(spec: str) -> list[str]:
    # One path with a space in it arrives unquoted when the shell has already removed the quotes.
    if " " in spec and re.search("[/.]", spec) and os.path.exists(os.path.expanduser(spec.partition("@")[0])):
        return [spec]
    try:
        return shlex.split(re.sub(r"\s+(==|>=|<=|~=|!=|@)\s+|(,) +(?=[\w., -]+\])", r"\1\2", spec))
    except ValueError as error:
        raise InputError(f"Cannot split the side {spec!r}: {str(error).lower()}.") from None


def parse(spec: str) -> Words:
    words = Words()
    parts = split(spec)
    if not parts:
        raise InputError("A side is empty. Write a requirement such as numpy==2.3.0, or host.")
    for word in parts:
        add_word(words, word)
    if words.interpreter and words.python:
        raise InputError(f"The side {spec!r} asks for both an interpreter and another Python. Leave one out.")
    if sum(map(bool, (words.interpreter, words.host, words.listing))) > 1:
        raise InputError(f"The side {spec!r} has two environments. Keep the interpreter, the host or the file.")
    if words.host and words.python:
        raise InputError(f"The side {spec!r} asks for both the host and another Python. Leave one out.")
    return words


def add_word(words: Words, word: str) -> None:
    if word == "host":
        words.host = True
    elif match := _VARIABLE.fullmatch(word):
        words.variables[match[1]] = match[2]
    elif match := _PYTHON.fullmatch(word):
        words.python = match[1]
    elif _URL.match(word):
        words.urls.append(word)
    elif match := _SINGLE_EQUALS.fullmatch(word):
        raise InputError(
            f"{word} has one equals sign. Write {match[1]}=={match[2]} for a release; "
            "environment variables are upper case."
        )
    elif (match := _EXTRAS.fullmatch(word)) and _looks_like_path(match[1]) and not os.path.exists(word):
        _add_path(words, match[1], tuple(canonicalize_name(name) for name in match[2].split(",") if name))
    elif _looks_like_path(word):
        _add_path(words, word)
    else:
        words.requirements.append(_requirement(word))


def _looks_like_path(word: str) -> bool:
    if "://" in word:
        return False
    name, at, _ = word.partition("@")
    is_file = word.endswith(ARCHIVES) or bool(_LISTING.fullmatch(name) and not re.search("[=<>]", name))
    return "/" in word or word.startswith((".", "~")) or is_file or bool(at and Path(name).is_dir())


def _requirement(word: str) -> Requirement:
    if re.fullmatch(r"v?\d+(\.\d+)+\S*", word):
        raise InputError(f"{word} is a version with no package. Write it as PACKAGE=={word}.")
    try:
        requirement = Requirement(word)
    except InvalidRequirement:
        raise InputError(f"{word!r} is not a requirement, a path, host or NAME=value.") from None
    if not (requirement.specifier or requirement.url):
        _refuse_file(word)
    if requirement.url and "://" not in requirement.url:
        raise InputError(f"There is no folder {requirement.name}. For a release, write {word.replace('@', '==')}.")
    if name_of(requirement) == "python":
        raise InputError(f"{word} does not name one Python. Write it as python==3.12.")
    return requirement


def _refuse_file(word: str) -> None:
    """An index may have a stranger's package under any name, and installing it runs its code."""
    is_project = any(os.path.exists(os.path.join(word, name)) for name in ("pyproject.toml", "setup.py", "bin/python"))
    if is_project:
        raise InputError(f"{word} is a folder here. Write ./{word} for the folder, or {word}>=0 for the package.")
    if os.path.isfile(word) or _FILE_NAME.fullmatch(word):
        raise InputError(
            f"{word} {'is' if os.path.isfile(word) else 'looks like'} a file, where a side or a requirement belongs. "
            f"A comparison takes one workload file. For an environment file, write ./{word}. "
            f"If you mean a package of that name, write {word}>=0."
        )


def _add_path(words: Words, word: str, extras: tuple[str, ...] = ()) -> None:
    # Not resolved: a virtual environment's interpreter is a link, and following it leaves the environment.
    path = Path(os.path.expanduser(word)).absolute()
    folder, at, revision = word.rpartition("@")
    if extras and (word.endswith(ARCHIVES) or (path / "bin" / "python").exists()):
        raise InputError(f"Only a project or a lock file takes extras. Beside {word}, write NAME[{extras[0]}].")
    if path.is_file() and word.endswith(ARCHIVES):
        words.archives.append(path)
    # On a disk shared with Windows every file may be run.
    elif path.is_file() and os.access(path, os.X_OK) and not _LISTING.fullmatch(word):
        words.interpreter = path
    elif path.is_file() and not word.endswith((".py", ".ipynb")):
        _add_listing(words, Checkout(path, None, extras))
    elif (path / "pyproject.toml").exists() or (path / "setup.py").exists():
        words.checkouts.append(Checkout(path, None, extras))
    elif (path / "bin" / "python").exists():
        words.interpreter = path / "bin" / "python"
    elif (path / ".git").exists() or (word == "." and any((above / ".git").exists() for above in path.parents)):
        words.checkouts.append(Checkout(path, None, extras))
    elif path.exists():
        raise InputError(
            f"{word} is not a wheel, an interpreter, an environment file, a git repository, "
            "or a folder with pyproject.toml or setup.py."
        )
    elif at and (_LISTING.fullmatch(folder) or os.path.isfile(folder)):
        _add_listing(words, Checkout(Path(folder).expanduser().absolute(), revision, extras))
    elif at and os.path.isdir(os.path.expanduser(folder)):
        words.checkouts.append(Checkout(Path(folder).expanduser().absolute(), revision, extras))
    elif re.fullmatch(r"\w[\w.-]*", word) and _LISTING.fullmatch(word):
        raise InputError(f"There is no file {word}. If you mean a package of that name, write {word}>=0.")
    else:
        raise InputError(f"There is no file or folder {folder if at else word}.")


def _add_listing(words: Words, file: Checkout) -> None:
    if words.listing:
        raise InputError(
            f"One side has both {words.listing.path.name} and {file.path.name}. Let one include the other with -r."
        )
    words.listing = file


def with_requirement(spec: str, package: str, specifier: str) -> str:
    """Return the side with another release of one package, such as `==2.0`. Extras that it asks for stay."""
    words = split(spec)
    own = [word for word in words if package in map(name_of, parse(shlex.quote(word)).requirements)]
    wanted = (re.split(r"[=<>~!@]", own[0])[0] if own else package) + specifier
    return shlex.join([wanted if word in own else word for word in words] if own else [*words, wanted])


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def exact_version(requirement: Requirement) -> str | None:
    """Return what follows `==`, wildcard included, when that is the whole specifier."""
    specifiers = list(requirement.specifier)
    return specifiers[0].version if len(specifiers) == 1 and specifiers[0].operator == "==" else None


def short_labels(specs: list[str]) -> list[str]:
    """Name a side of many words by those that set it apart, and an environment file by the end of its path."""
    every = [split(spec) for spec in specs]
    paths = {word for words in every for word in words if "/" in word}
    files = {path for path in paths if _LISTING.fullmatch(re.split(r"[@\[]", path)[0])}

    def end_of(file: str) -> str:
        ends = ["/".join(file.split("/")[-size:]) for size in range(1, file.count("/") + 2)]
        rivals = [f"/{word}" for words in every for word in words if word != file]
        return next((end for end in ends if not any(rival.endswith(f"/{end}") for rival in rivals)), file)

    def label(spec: str, words: list[str]) -> str:
        if len(words) <= MAX_LABELLED and not files.intersection(words):
            return spec
        shown = words
        if len(words) > MAX_LABELLED:
            shown = ([word for word in words if not all(word in other for other in every)] or words)[:2]
        rest = f" (and {len(words) - len(shown)} more)" if len(shown) < len(words) else ""
        return " ".join(end_of(word) if word in files else word for word in shown) + rest

    return [label(spec, words) for spec, words in zip(specs, every, strict=True)]
