"""Get a ticket's text from a file, standard input or GitHub.

Only the GitHub hosts that the user has named are read, so a stranger's link cannot draw their token.
"""

import datetime
import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from kit.base.errors import InputError, KitError, RunError
from kit.base.files import read_text
from kit.features.scripts.install_lines import shortened
from kit.features.tickets.page import ISSUE_URL, MAX_TICKET, check_size

if TYPE_CHECKING:
    import requests

MAX_REQUESTS = 30
MAX_ANSWER = 16 << 20
TIMEOUT = 30

_SAVE = "save its text to a file, and give that"


def ticket_text(source: str) -> str:
    """Return the text of a file, of standard input for `-`, of a GitHub issue's URL, or `source` if it has lines."""
    if url := ISSUE_URL.fullmatch(source.strip()):
        return _from_github(url)
    if "\n" in source:
        return source
    if re.match(r"[A-Za-z]{2,10}://", source):
        raise InputError(f"{shortened(source)} is not the URL of a GitHub issue or pull request: {_SAVE}.")
    if source != "-":
        return read_text(Path(source), MAX_TICKET)
    data = sys.stdin.buffer.read(MAX_TICKET + 1)
    check_size(len(data), "Standard input")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError("Standard input is not UTF-8 or UTF-16. Save the ticket as UTF-8.") from None


class Server(NamedTuple):
    """The root of a GitHub host's API, and the variables that may hold its token, in order of precedence."""

    root: str
    variables: tuple[str, ...]


def server_of(host: str, port: str = "") -> Server:
    """The variables are those of `gh help environment`.

    `gh` gives the Enterprise token to any other host. A ticket's URL is a stranger's, so here the user names the host.
    """
    host = host.lower()
    if host in ("github.com", "www.github.com") or host.endswith(".ghe.com"):
        return Server(f"https://api.{host.removeprefix('www.')}", ("GH_TOKEN", "GITHUB_TOKEN"))
    variables = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
    root = os.environ.get("GITHUB_API_URL", "").rstrip("/")
    if re.fullmatch(rf"https?://(api\.)?{re.escape(host)}(:\d+)?(/.*)?", root, re.IGNORECASE):
        return Server(root, variables)
    if os.environ.get("GH_HOST", "").lower() == host + port:
        return Server(f"https://{host}{port}/api/v3", variables)
    raise InputError(
        f"{host} is not a GitHub host that you have named. If it is your GitHub Enterprise Server, "
        f"set GH_HOST={host}{port}. Otherwise {_SAVE}."
    )


def _from_github(url: re.Match[str]) -> str:
    api = _Api(f"{url['owner']}/{url['repository']}#{url['number']}", server_of(url["host"], url["port"] or ""))
    address = f"{api.root}/repos/{url['owner']}/{url['repository']}/issues/{url['number']}"
    issue, _ = api.get(address)
    if not isinstance(issue, dict) or not isinstance(issue.get("title"), str):
        raise api.strange()
    head = f"{' '.join(issue['title'].split())}\n{url.string[: url.end('number')]}\n"
    linked = re.search(r"#issuecomment-(\d+)$", url.string)
    text, opening = _post(issue), ""
    following = f"{address}/comments?per_page=100" if issue.get("comments") != 0 else None
    while True:
        check_size(len((head + opening + text).encode(errors="replace")), f"{api.name} with its comments")
        if not following:
            break
        comments, following = api.get(following)
        if not isinstance(comments, list) or not all(isinstance(comment, dict) for comment in comments):
            raise api.strange()
        for comment in comments:
            if linked and str(comment.get("id")) == linked[1]:
                opening = _post(comment)
            else:
                text += _post(comment)
    if linked and not opening:
        raise InputError(f"{api.name} has no comment {linked[1]}. Check the URL, or leave out its #issuecomment part.")
    # The comment that a URL points at is read as the opening post.
    return head + opening + text


def _post(post: dict[str, Any]) -> str:
    user = post.get("user")
    login = re.sub(r"[^\w-]", "", str(user.get("login") or ""))[:50] if isinstance(user, dict) else ""
    body = re.sub(r"\r\n?", "\n", str(post.get("body") or ""))
    # A body must not be able to pass for another author's post.
    body = re.sub(r"^(?=\[(?:@|reporter\]))", " ", body, flags=re.MULTILINE)
    return f"\n[@{login or 'unknown'}]\n\n{body}\n"


class _Api:
    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.root = server.root
        self.variable = next((name for name in server.variables if os.environ.get(name)), None)
        self.to_set = self.variable or server.variables[0]
        self.requests = 0

    def get(self, address: str) -> tuple[Any, str | None]:
        """Return an answer's JSON, and the address of its next page."""
        import requests

        self.requests += 1
        if self.requests > MAX_REQUESTS:
            raise InputError(f"{self.name} takes more than {MAX_REQUESTS} requests to read: {_SAVE}.")
        try:
            if urlsplit(address)[:2] != urlsplit(self.root)[:2]:
                raise RunError(f"GitHub's answer for {self.name} leads to another server, which is not read: {_SAVE}.")
            with requests.get(address, auth=self._sign, timeout=TIMEOUT, stream=True, allow_redirects=False) as answer:
                if answer.is_redirect:
                    return self.get(urljoin(address, answer.headers["Location"]))
                data = b""
                for block in answer.iter_content(1 << 20):
                    data += block
                    if len(data) > MAX_ANSWER:
                        raise InputError(f"GitHub's answer for {self.name} is over {MAX_ANSWER >> 20} MiB: {_SAVE}.")
                if answer.status_code != 200:
                    raise self._refusal(answer, data)
                return json.loads(data), answer.links.get("next", {}).get("url")
        except requests.RequestException as error:
            raise RunError(
                f"Cannot reach GitHub at {self.root} to read {self.name} ({type(error).__name__}). "
                f"Check the network, or {_SAVE}."
            ) from None
        except KitError:
            raise
        except (ValueError, RecursionError):
            raise self.strange() from None

    def strange(self) -> RunError:
        return RunError(
            f"The answer of {self.root} for {self.name} is not GitHub's JSON. Check that address, or {_SAVE}."
        )

    def _sign(self, request: "requests.PreparedRequest") -> "requests.PreparedRequest":
        # As a header, the token would give way to a ~/.netrc.
        if self.variable:
            token = os.environ[self.variable].strip()
            if not (token.isascii() and token.isprintable()):
                raise InputError(f"{self.variable} has characters that no token has. Set it again, or unset it.")
            request.headers["Authorization"] = f"Bearer {token}"
        request.headers["Accept"] = "application/vnd.github+json"
        return request

    def _refusal(self, answer: "requests.Response", data: bytes) -> KitError:
        status = answer.status_code
        spent = answer.headers.get("X-RateLimit-Remaining") == "0" or b"rate limit" in data.lower()
        if status == 429 or (status == 403 and spent):
            advice = "Try again then" if self.variable else f"A token in {self.to_set} raises it. Set one"
            return RunError(
                f"GitHub's rate limit stops {self.name} from being read. {_reset(answer)} {advice}, or {_SAVE}."
            )
        if status == 401:
            return InputError(f"GitHub does not accept the credentials. Set {self.to_set} to a valid token.")
        if status in (403, 404, 410):
            return InputError(
                f"GitHub has no {self.name} that it will show (status {status}). Check the URL. "
                f"If the repository is private, set {self.to_set} to a token that can read it."
            )
        return RunError(f"GitHub answered with status {status} for {self.name}. Try again later, or {_SAVE}.")


def _reset(answer: "requests.Response") -> str:
    wait, moment = answer.headers.get("Retry-After", ""), answer.headers.get("X-RateLimit-Reset", "")
    if re.fullmatch(r"[0-9]{1,6}", wait):
        return f"It resets in {wait} s."
    if re.fullmatch(r"[0-9]{1,10}", moment):
        return f"It resets at {datetime.datetime.fromtimestamp(int(moment), datetime.UTC):%H:%M} UTC."
    return "It resets within an hour."
