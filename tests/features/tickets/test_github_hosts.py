"""A token goes only to its own host. Every request ends at a server on the loopback address."""

import http.server
import json

import pytest
from planted import serving

from kit.base.errors import InputError, RunError
from kit.features.tickets.fetching import server_of, ticket_text
from kit.features.tickets.page import Page

CLOUD, ENTERPRISE = ("GH_TOKEN", "GITHUB_TOKEN"), ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
ISSUE = "/makers/toy/issues/7"


@pytest.fixture(scope="module")
def server():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.headers["Authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"title": "Slow", "comments": 0}).encode())

        def do_CONNECT(self):
            asked.append(self.path)
            self.send_error(502)

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield url, asked


@pytest.fixture
def asked(server, monkeypatch):
    """The server is the Enterprise host, and also a proxy that lets nothing through."""
    url, asked = server
    for name in (*CLOUD, *ENTERPRISE):
        monkeypatch.setenv(name, f"in-{name}")
    monkeypatch.delenv("GH_HOST", raising=False)
    for name, value in {"GITHUB_API_URL": f"{url}/api/v3/", "https_proxy": url, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    asked.clear()
    return asked


def test_an_enterprise_host_gets_only_its_own_token(asked, monkeypatch):
    for name in (*ENTERPRISE, *CLOUD[:1]):
        assert Page(ticket_text(f"https://127.0.0.1{ISSUE}")).repository.value == "toy"
        monkeypatch.delenv(name)
    tokens = [*(f"Bearer in-{name}" for name in ENTERPRISE), None]
    assert asked == [(f"/api/v3/repos{ISSUE}", token) for token in tokens]


@pytest.mark.parametrize(
    ("host", "root", "variables"),
    [
        ("www.GitHub.com", "https://api.github.com", CLOUD),
        ("makers.ghe.com", "https://api.makers.ghe.com", CLOUD),
        ("git.invalid", "https://git.invalid/api/v3", ENTERPRISE),
    ],
)
def test_the_url_chooses_the_host(host, root, variables, asked, monkeypatch):
    monkeypatch.setenv("GH_HOST", "git.invalid")
    assert server_of(host) == (root, variables)


def test_a_url_is_not_read_from_another_hosts_server(asked, monkeypatch):
    monkeypatch.setenv("GH_HOST", "git.invalid:8443")
    with pytest.raises(RunError, match="Cannot reach GitHub"):
        ticket_text(f"https://git.invalid:8443{ISSUE}")
    assert asked == ["git.invalid:8443"]


@pytest.mark.parametrize("host", ["stranger.invalid", "github.com.invalid", "git.invalid:444", "x.git.invalid"])
def test_a_host_that_the_user_has_not_named_is_asked_nothing(host, asked, monkeypatch):
    monkeypatch.setenv("GH_HOST", "git.invalid")
    with pytest.raises(InputError, match=f"set GH_HOST={host}"):
        ticket_text(f"https://{host}{ISSUE}")
    assert asked == []
