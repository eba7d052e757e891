"""The way in to servers that run in a sandbox."""

import json
import os
import socket
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import websocket
from harness import wait_until
from harness.sites import Authority

pytestmark = pytest.mark.threads

WEB = (Path(__file__).parent / "servers/web.py").read_text()


class Guest:
    def __init__(self, server, **fields):
        self.server, self.api = server, server.api
        self.id = server.api.create(**fields)
        events = self.api.events(self.api.command(self.id, ["python3", "-c", WEB]))
        next(event for event in events if event["type"] == "stdout")
        events.close()

    def session(self, port=8000, protocol="http"):
        return self.api.post(
            f"/v1/sandboxes/{self.id}/port-sessions", {"port": port, "protocol": protocol}
        )

    def host(self, port=8000):
        return f"{port}-{self.id[4:].replace('-', '')}.localhost:{self.server.port}"

    def get(self, path="/", port=8000, token=None, **headers):
        given = {"Host": self.host(port), "Authorization": token and f"Bearer {token}", **headers}
        return self.api.request("GET", path, headers=given, allow_redirects=False)

    def websocket(self, url, **options):
        connection = socket.create_connection(("127.0.0.1", self.server.port), 60)
        return websocket.create_connection(
            url, 60, socket=connection, suppress_origin=True, **options
        )


@pytest.fixture(scope="module")
def guest(server):
    made = Guest(server, idle_timeout="1h")
    yield made
    server.api.delete(made.id)


@pytest.fixture
def token(guest):
    return guest.session()["attach"]["token"]


def test_a_port_is_private_until_it_is_opened(guest, token, make_sandbox):
    assert guest.get().status_code == 401
    assert guest.get(token=token).ok and guest.get(token=guest.api.token).ok
    assert guest.get(port=8001, token=token).status_code == 401
    stranger = guest.api.post(
        f"/v1/sandboxes/{make_sandbox()}/port-sessions", {"port": 8000, "protocol": "http"}
    )
    assert guest.get(token=stranger["attach"]["token"]).status_code == 401
    assert guest.get("/v1/sandboxes", token=guest.api.token).json()["path"] == "/v1/sandboxes"

    assert (
        guest.server.berth("port", "--public", guest.id, 8001).stdout
        == f"http://{guest.host(8001)}\n"
    )
    assert guest.get(port=8001).ok and guest.get().status_code == 401
    guest.server.berth("port", "--close", guest.id, 8001)
    assert guest.get(port=8001, token=guest.api.token).status_code == 403
    guest.server.berth("port", "--private", guest.id, 8001)
    assert guest.get(port=8001).status_code == 401
    assert [
        each["port"] for each in guest.api.get(f"/v1/sandboxes/{guest.id}/ports")["exposures"]
    ] == [8001]


def test_a_revoked_session_opens_nothing(guest):
    session = guest.session()
    sessions = f"/v1/sandboxes/{guest.id}/sessions"
    assert session["id"] in [each["id"] for each in guest.api.get(sessions, kind="port")["data"]]
    assert guest.get(token=session["attach"]["token"]).ok
    assert guest.api.request("GET", sessions, params={"kind": "prot"}).status_code == 400
    guest.api.checked("DELETE", f"{sessions}/{session['id']}")
    assert guest.get(token=session["attach"]["token"]).status_code == 401


def test_no_token_reaches_the_guest(guest, token):
    own = {"X-Berth-Token": token, "Authorization": "Bearer its-own"}
    assert ["Authorization", "Bearer its-own"] in guest.get(**own).json()["headers"]
    cookie = guest.get(
        Cookie=f"a=1; berth_port={token}; b=2", Referer=f"http://x/?berth_token={token}"
    )
    assert ["Cookie", "a=1; b=2"] in cookie.json()["headers"]
    assert cookie.headers["Set-Cookie"] == "own=1"
    query = guest.get(f"/x?a=%20&berth_token={token}&b")
    assert query.json()["path"] == "/x?a=%20&b"
    both = guest.get(
        token=guest.api.token, **{"X-Berth-Token": token, "X-API-Key": guest.api.token}
    )
    for reply in cookie, query, both, guest.get(token=token):
        assert reply.ok and token not in reply.text and guest.api.token not in reply.text


def test_a_browser_trades_the_url_for_a_cookie_that_other_pages_cannot_use(guest):
    url = urlsplit(guest.server.berth("port", guest.id, 8000).stdout.strip())
    assert url.netloc == guest.host()
    moved = guest.get(f"/page?{url.query}", Accept="text/html,*/*")
    assert (moved.status_code, moved.headers["Location"]) == (302, "/page")
    assert "HttpOnly" in moved.headers["Set-Cookie"]
    cookie = moved.headers["Set-Cookie"].partition(";")[0]
    assert guest.get(Cookie=cookie, Origin=f"http://{guest.host()}").ok
    assert guest.get(Cookie=cookie, Origin=f"http://{guest.host(9)}").status_code == 401
    assert guest.get(Cookie=cookie, **{"Sec-Fetch-Site": "same-site"}).status_code == 401


def test_a_page_by_path_has_no_power_over_the_api_origin(guest):
    attach = guest.session()["attach"]
    headers = {"Authorization": f"Bearer {attach['token']}"}
    reply = guest.api.checked("GET", attach["url"] + "/a%2Fb?token=its-own", headers=headers)
    assert reply.json()["path"] == "/a%2Fb?token=its-own" and attach["token"] not in reply.text
    policy = reply.headers["Content-Security-Policy"]
    assert policy.startswith("sandbox") and "same-origin" not in policy
    assert "Set-Cookie" not in reply.headers
    assert guest.api.checked("HEAD", attach["url"], headers=headers).content == b""
    assert guest.api.request("GET", attach["url"]).status_code == 401


@pytest.mark.fault
def test_websockets(guest):
    attach = guest.session()["attach"]
    token, data = attach["token"], os.urandom(1 << 20)
    by_host, by_path = f"ws://{guest.host()}/", f"ws://127.0.0.1{attach['url']}/"
    ways = [{"header": {"Authorization": f"Bearer {token}"}}, {"subprotocols": [token]}]
    for url in by_host, by_path:
        for way in ways:
            connection = guest.websocket(url, **way)
            assert connection.status == 101 and token not in connection.headers["x-seen"]
            connection.send_binary(data)
            assert connection.recv() == data
            connection.close(timeout=0)
        with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
            guest.websocket(url)


def test_bodies_flow_both_ways_at_once(guest, token, tmp_path):
    data = os.urandom(12 << 20)
    url = f"http://{guest.host()}/?berth_token={token}"
    command = ["curl", "-sSf", "--noproxy", "*", "-XPOST", "-T-", url]
    assert subprocess.run(command, input=data, capture_output=True, check=True).stdout == data

    headers = {"Host": guest.host(), "Authorization": f"Bearer {token}"}
    with guest.api.request("GET", "/drip", headers=headers, stream=True) as reply:
        assert next(reply.iter_content(None)) == b"first\n"
    sockets = "ss -Htn state established '( sport = :8000 )'"
    wait_until(lambda: not guest.api.output(guest.id, sockets), "the guest to see its client leave")


def test_a_port_that_gives_no_http_is_a_bad_gateway(guest):
    silent, garbage = (guest.get("/garbage", port, guest.api.token) for port in (9, 8000))
    assert (silent.status_code, garbage.status_code) == (502, 502)
    assert "listens on port 9" in silent.text


def shout(connection):
    lines = b"x" * 999 + b"\n"

    def send():
        connection.sendall(lines * 3000)
        connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send).start()
    assert connection.makefile("rb").read() == lines.upper() * 3000 + b"after the end"


def test_plain_tcp(guest):
    forward = guest.server.spawn("forward", guest.id, "0:7000")
    host, port = forward.stdout.readline().decode().split(":")
    with socket.create_connection((host, int(port)), 60) as connection:
        shout(connection)
    forward.kill()

    attach = guest.session(7000, "tcp")["attach"]
    connection = guest.websocket(f"ws://127.0.0.1{attach['url']}")
    connection.send(json.dumps({"type": "attach", "token": attach["token"]}))
    connection.send_binary(b"hello\n")
    assert connection.recv() == b"HELLO\n"
    connection.close(timeout=0)


def test_a_request_wakes_a_sandbox_only_if_its_policy_says_so(guest, token, sandbox):
    guest.api.act(guest.id, "suspend")
    assert guest.get().status_code == 401
    assert guest.api.sandbox(guest.id)["state"] == "suspended"
    assert guest.get(token=token).ok

    guest.api.act(sandbox, "suspend")
    host = f"80-{sandbox[4:].replace('-', '')}.localhost"
    assert guest.get(token=guest.api.token, Host=host).status_code == 409


@pytest.mark.direct("the harness reaches replicas over plain HTTP")
def test_tls(make_server, tmp_path):
    authority = Authority(tmp_path)
    certificate = authority.issue("localhost", "*.boxes.test")
    flags = ["--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")]
    server = make_server(*flags, "--domain", "boxes.test", isolated=True)
    guest = Guest(server)
    env = {"BERTH_URL": f"https://localhost:{server.port}"}
    assert "SSL_CERT_FILE" in server.berth("ls", env=env, check=False).stderr
    env["SSL_CERT_FILE"] = str(authority.certificate)
    data = os.urandom(3 << 20)
    assert server.berth("exec", "-i", guest.id, "cat", input=data, env=env).stdout == data

    url = server.berth("port", guest.id, 8000, env=env).stdout.strip()
    assert url.startswith("https://8000-") and ".boxes.test:" in url
    curl = [
        "curl",
        "-sS",
        "--noproxy",
        "*",
        "--cacert",
        authority.certificate,
        "--connect-to",
        "::127.0.0.1:",
    ]
    assert '"X-Forwarded-Proto", "https"' in server.namespace.run(*curl, url).stdout
    forward = server.spawn("forward", guest.id, "7000", env=env)
    forward.stdout.readline()
    with server.namespace.connect("127.0.0.1", 7000, 60) as connection:
        shout(connection)

    server.namespace.add_address("192.0.2.1")
    assert (
        "use https"
        in server.namespace.run(*curl, "--interface", "192.0.2.1", f"{server.url}/healthz").stdout
    )
    with pytest.raises(ssl.SSLError), server.namespace.connect("127.0.0.1", server.port) as plain:
        ssl.create_default_context().wrap_socket(plain, server_hostname="localhost")
