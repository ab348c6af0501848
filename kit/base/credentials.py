"""Recognise credentials: by the name that holds one, by where one stands, or by its shape.

An everyday name such as `sort_key` or `pad_token` counts only if its value looks random. In a URL's path a hash is
hidden too, and a token that reads as a word is not. Paths on GitHub, GitLab and Hugging Face stay, since they take no
token there.
"""

import functools
import re
import urllib.parse
from collections.abc import Iterator
from typing import NamedTuple

HIDDEN = "[hidden]"
MIN_SOUGHT_LENGTH = 6
_DUMMIES = {"secret", "password", "postgres", "example", "default", "changeme", "testing", "mysecret", "localhost"}

_ALWAYS = {"secret", "password", "passwd", "passphrase", "credential", "credentials", "apikey", "authorization"}
_ALWAYS |= {"pgpassword", "cookie"}
# These are ordinary words too, as in `sort_key`, `pad_token`, `forward_pass` and `pat="a+"`.
_SOMETIMES = {"token", "key", "pass", "pwd", "pw", "pat", "auth"}
_OF_A_SERVICE = {"api", "access", "private", "auth", "bearer", "refresh", "session", "signing", "license", "ssh", "db"}
_OF_A_SERVICE |= {"hf", "hub", "gh", "github", "gitlab", "aws", "wandb", "user", "admin", "smtp", "mail", "client"}
_OF_TEXT = {"pad", "eos", "bos", "unk", "sep", "cls", "mask", "special", "image", "video", "start", "end", "stop"}
_NOT_THE_THING = {"id", "ids", "file", "path", "dir", "name", "type", "url", "env", "var", "length", "count", "sock"}

_NAME = r"(?<![\w-])(?P<name>[A-Za-z_][\w-]{0,60})"
_QUOTED = r"(?P<q>'''|\"\"\"|\\?['\"])(?P<secret>(?:(?!(?P=q))[^\n]){1,400})(?P=q)"
# Each has a group `secret`. One with a group `name` counts only if that name suits the value.
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?P<secret>(?:[\w\s+/=:,'\"\\]|-(?!----)){20,})",
        # A password may have a slash in it, and a port may be followed by a path with an @.
        r"(?<=://)(?!git@)(?P<secret>[^/\s'\"<>]+|[^/\s'\"<>:\[]*:(?!\d+/|[${])[^\s'\"<>@]{1,200})@",
        r"(?i)[?&#][\w-]{0,40}(?:token|key|secret|password|signature|sig|credential)=(?P<secret>[^&\s'\"<>]+)",
        r"\b(?:Bearer|Basic|Token|token) (?P<secret>(?=[\w.~+/-]*[\d=])[\w.~+/=-]{12,})",
        r"(?i)\bauthorization: ?(?:\w+ )?(?P<secret>[\w.~+/=-]{6,})",
        # A shell writes a quote inside quotes in this way.
        rf"{_NAME}='\"'\"'(?P<secret>[^\n]{{1,400}}?)'\"'\"'",
        rf"{_NAME}\\?['\"]?\]?(?:: ?[\w\[\]| ]{{1,20}}?)?[ \t]{{0,40}}[=:][ \t]{{0,40}}[rbu]?{_QUOTED}",
        rf"(?:env|get|setdefault)\(['\"]{_NAME}['\"], ?{_QUOTED}",
        rf"(?:--|-[pr] )(?P<name>[A-Za-z][\w-]{{0,60}})[ =]{_QUOTED}",
        r"(?:--|-[pr] )(?P<name>[A-Za-z][\w-]{0,60})[ =](?P<secret>[^\s'\"-][^\s'\"]{3,})",
        # A connection string. In code, the same would be followed by a comma or a bracket.
        r"\w=[\w.-]+[ ;](?P<name>(?i:password|pwd))=(?P<secret>[^\s'\";,()]+)(?![^\s'\";])",
        r"(?<![\w-])(?P<name>[A-Z][A-Z0-9_]{0,60})=(?P<secret>[^\s'\"=(\[\\][^\s'\"(\[]*)(?![^\s'\"])",
    )
]
# Shapes that the library's rules lack.
_SHAPES = {
    "a Hugging Face token": r"hf_[A-Za-z0-9]{20,}",
    "a GitHub token": r"gh[pousr]_\w{20,}|github_pat_\w{20,}",
    "an API key": r"sk-[\w-]{20,}|pypi-[\w-]{30,}|AIza[\w-]{35}",
    "an access token": r"glpat-[\w-]{16,}|A[KS]IA[A-Z0-9]{16}|xox[abpr]-[\w-]{10,}",
    "a JSON web token": r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
}
_OWN_SHAPES = [(what, re.compile(rf"\b(?:{pattern})")) for what, pattern in _SHAPES.items()]
# An address looks like a version, and the rest are among the places above.
_PASSED_OVER = ("Public IP (ipv4)", "Private Key", "Basic Auth Credentials", "JSON Web Token")

_URL = re.compile(
    r"(?<![\w+])(?P<scheme>[\w+]{2,40})://(?:[^/\s'\"<>`]*@)?(?P<host>[^/?#\s'\"<>`]+)"
    r"(?P<path>[^?#\s'\"<>`]*)(?P<query>[^#\s'\"<>`]*)"
)
# These take no token in a path, so their hashes can stay. Any other host may.
_OPEN_HOSTS = {"github.com", "raw.githubusercontent.com", "gitlab.com", "huggingface.co"}
# The folder of a file on PyPI, which its mirrors keep. It is the file's hash.
PUBLIC_FILES = re.compile(r"/packages/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{60}(?=/|$)")
_WORD = re.compile(r"(?:[A-Za-z][a-z]{0,14}(?:[A-Z][a-z]{2,14}){0,3}|[A-Z]{2,8})\d{0,8}|\d{1,14}")
_PACKAGE_FILE = re.compile(r"[\w.-]+-v?\d[\w.+!%-]*\.(?:whl|conda|zip|tar\.\w+)\b")
MIN_TOKEN_LENGTH = 8


class Finding(NamedTuple):
    what: str
    start: int
    stop: int
    # False if it is hidden only for where it stands, and is an ordinary word anywhere else.
    is_sought: bool = True


def is_rare(secret: str) -> bool:
    """Say whether it can be looked for in any text. A short secret, or a usual dummy, would match ordinary words."""
    return len(secret) >= MIN_SOUGHT_LENGTH and secret.lower() not in _DUMMIES


def _is_readable(part: str) -> bool:
    """Say whether a part of a URL is made of words and numbers, with too little else to hold a token."""
    runs = re.findall("[A-Za-z0-9]+", urllib.parse.unquote(part))
    return sum(len(run) for run in runs if not _WORD.fullmatch(run)) < MIN_TOKEN_LENGTH


def in_urls(text: str) -> Iterator[Finding]:
    """Yield each part of a path that does not read as a name, and each value of a query that could be a token."""
    for url in _URL.finditer(text) if "://" in text else ():
        # What follows the @ of git+https://host/repository@revision is not sent as a path.
        path = url["path"].partition("@")[0] if "+" in url["scheme"] else url["path"]
        path = PUBLIC_FILES.sub(lambda folder: "/" * len(folder[0]), path)
        is_open = url["scheme"].endswith("file") or url["host"] in _OPEN_HOSTS
        for part in re.finditer(r"[\w%~+=-](?:[\w%~+=.:@!-]*[\w=-])?", "" if is_open else path):
            if not (_is_readable(part[0]) or _PACKAGE_FILE.fullmatch(part[0])):
                start, stop = (url.start("path") + end for end in part.span())
                yield Finding("a token in a URL", start, stop)
        for value in re.finditer(r"[?&;](?:[\w.%-]*=(?!=))?+([\w%~+/=.:-]{5,}[\w=-])", url["query"]):
            start, stop = (url.start("query") + end for end in value.span(1))
            yield Finding("a URL's query", start, stop, is_sought=not _is_readable(value[1]))


def is_secret(name: str, value: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    # A reference to a secret, or the file that has it, is not the secret.
    is_reference = re.fullmatch(r"\$\w+|\$?\{.*\}|~?(/[a-z_.][\w.-]*)+/?", value) and not re.fullmatch(
        r"\$[a-z]\w*", value
    )
    is_plain = value.lower() in ("", "true", "false", "none", "0", "1") or value.startswith(HIDDEN) or is_reference
    if is_plain or not words or words[-1] in _NOT_THE_THING:
        return False
    if _ALWAYS & set(words) or words[-1].endswith(("password", "secret")):
        return True
    if words[-1] not in _SOMETIMES or _OF_TEXT & set(words):
        return False
    is_variable = name.isupper() and len(words) > 1 and words[-1] not in ("key", "pat")
    # `NEXT_TOKEN = "the"` is a word of some text.
    is_variable &= words[-1] != "token" or len(value) >= 8
    looks_random = len(value) >= 12 and " " not in value and len(re.findall(r"\d[A-Za-z]", value)) >= 2
    return is_variable or bool(_OF_A_SERVICE & set(words[:-1])) or looks_random


@functools.cache
def _library_shapes() -> list[tuple[str, re.Pattern[str]]]:
    """Only detect-secrets' patterns are used. Its plugins would also try a secret against its service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    kinds: dict[str, type] = get_mapping_from_secret_type_to_class()
    return [
        (what, rule)
        for what, kind in kinds.items()
        if what not in _PASSED_OVER
        for rule in getattr(kind, "denylist", ())
    ]


def find(text: str, thoroughly: bool) -> Iterator[Finding]:
    """The library takes a moment to import, which a line of progress should not wait for."""
    for pattern in _PLACES:
        place = 0
        while match := pattern.search(text, place):
            name = match.groupdict().get("name")
            is_hit = is_secret(name, match["secret"]) if name else not match["secret"].startswith(HIDDEN)
            if is_hit:
                yield Finding(
                    name or ("a private key" if "BEGIN" in match[0] else "a credential"), *match.span("secret")
                )
            # An ordinary value may hold a secret one, as a side's text holds its variables.
            place = match.end() if is_hit else max(match.start() + 1, match.start("secret"))
    yield from in_urls(text)
    for what, pattern in _OWN_SHAPES:
        yield from (Finding(what, *match.span()) for match in pattern.finditer(text))
    for what, pattern in _library_shapes() if thoroughly and len(text) >= 20 else ():
        for match in pattern.finditer(text):
            token = max(re.finditer(r"[\w./:+=-]+", match[0]), key=lambda match: len(match[0]))
            start, stop = (match.start() + end for end in token.span())
            if re.search(r"\d", token[0]) and not text[start - 1 : start].isalnum():
                yield Finding(what, start, stop)
