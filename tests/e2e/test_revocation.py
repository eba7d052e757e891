"""When a token, a session or a port ends, so does all that rests on it."""

import contextlib
import json
import re
import struct
import time
import uuid
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from harness import Api, scaled, wait_until
from harness.calls import Call, bearer, follow_events
from harness.routes import NAME, connect, make_things, request_for, routes

pytestmark = pytest.mark.threads

WEB = (Path(__file__).parent / "servers/web.py").read_text()
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE |= {"Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg=="}
# These would take from the later routes what they need. Each answers at once, with no token.
DISRUPTIVE = re.compile(
    r"^DELETE|[:/](pause|suspend|stop|kill|restore|rollback|close|(set_)?timeout|signal|remove"
    r"|rename|checkpoint|enable_snapshots|Remove|Move)$|:fork$|^POST.*/snapshots$|/builds/{buildID}$"
)
UPLOADS = re.compile(r"^PUT.*(/files/|/file$|-files/)|/workspace$|^POST (/files|.*layers)$|:build$")


@pytest.fixture(scope="module")
def server(make_module_server):
    made = make_module_server()
    made.berth("project", "set", "owner")
    return made


@pytest.fixture(scope="module")
def owner(server):
    api, _ = connect(server, project="owner")
    api.namespace = server.namespace
    yield api
    api.clear()


@pytest.fixture(scope="module")
def things(server, owner, tmp_path_factory):
    made = make_things(server, owner, tmp_path_factory.mktemp("root"))
    owner.output(made["sandbox_id"], "truncate -s 1G /hidden")
    events = owner.events(owner.command(made["sandbox_id"], ["python3", "-c", WEB]))
    next(event for event in events if event["type"] == "stdout")
    events.close()
    return made


@pytest.fixture
def member(server, owner):
    """A client with a token that the test may revoke, and that token's id."""
    api, token_id = connect(server, project="owner")
    api.namespace = server.namespace
    return api, token_id


def revoke(server, token_id):
    server.api.checked("DELETE", f"/v1/tokens/{token_id}")


class Walk:
    """Calls each route with a token, or with the further token that the route takes."""

    def __init__(self, api, things):
        self.api, self.things = api, things
        box = things["sandbox_id"]
        self.envd = api.get(f"/sandboxes/{things['sandboxID']}")["envdAccessToken"]
        self.volume = api.get(f"/volumes/{things['volumeID']}")["token"]
        wanted = {"port": 8000, "protocol": "http"}
        self.port = api.post(f"/v1/sandboxes/{box}/port-sessions", wanted)
        self.upload = api.get(f"/templates/{NAME}-build/files/{things['hash']}")["url"]
        self.pid = api.get(f"/v1/sandboxes/{box}/processes/{things['process_id']}")["pid"]

    def envd_body(self, route):
        messages = {
            "Start": {"process": {"cmd": "sleep", "args": ["1000"]}},
            "Connect": {"process": {"pid": self.pid}},
            "WatchDir": {"path": "/tmp"},
        }
        message = json.dumps(messages.get(route.rpartition("/")[2], {})).encode()
        return message if message == b"{}" else struct.pack(">BI", 0, len(message)) + message

    def call(self, route):
        method, path, query, headers, body = request_for(route, self.things, self.api.token)
        if body and "timeout" in body:
            body["timeout"] = 3000
        data = b"" if body is None else json.dumps(body).encode()
        headers |= {"Content-Type": "application/json", "Idempotency-Key": uuid.uuid4()}
        headers |= {"Accept": "text/event-stream" if method == "GET" else None}
        if "E2b-Sandbox-Id" in headers:
            headers |= {"X-Access-Token": self.envd, "Authorization": None}
            query["username"] = "root"
            data = self.envd_body(route) if method == "POST" else data
        elif "/volumecontent/" in route:
            headers |= bearer(self.volume)
            query = {"path": "/made", "force": "true"}
        elif "/template-files/" in route:
            path, query = urlsplit(self.upload).path, {"signature": self.upload.split("=")[1]}
        elif "/proxy" in route:
            path = self.port["attach"]["url"] + ("/drip" if "{rest}" in route else "")
            headers |= bearer(self.port["attach"]["token"]) | ({} if "{rest}" in route else UPGRADE)
        elif "/v1/sessions/" in route:
            attach = self.api.command(self.things["sandbox_id"], "sleep 1000")["attach"]
            path = attach["url" if route.endswith("attach") else "events_url"]
            headers |= bearer(attach["token"]) | (UPGRADE if route.endswith("attach") else {})
        elif route.endswith("/files/{hash}"):
            path = path.replace(NAME, f"{NAME}-build")
        elif route.endswith(" /sandboxes") or route.endswith("/v2/sandboxes"):
            data = data and json.dumps({"templateID": "base", "timeout": 3000}).encode()
        elif route.endswith(":build"):
            headers["X-Berth-Options"] = json.dumps({"name": "walked"})
        elif route == "POST /volumes":
            data = json.dumps({"name": "second"}).encode()
        target = f"{path}?{urlencode(query)}" if query else path
        if UPLOADS.search(route):
            return Call(self.api, method, target, headers, holds_back=1000)
        return Call(self.api, method, target, headers, data).read()


def further_tokens(api, things, text):
    """For each token in a reply, a request that shows whether it is still taken."""

    def status(path, **headers):
        reply = Api(api.url, "", api.namespace).request("GET", path, headers=headers, stream=True)
        reply.close()
        return reply.status_code

    found = []
    with contextlib.suppress(ValueError):
        reply = json.loads(text)
        found = reply if isinstance(reply, list) else [reply]
    for item in (each for each in found if isinstance(each, dict)):
        item = item["sandbox"] if isinstance(item.get("sandbox"), dict) else item
        if attach := item.get("attach"):
            path = attach["events_url"] or attach["url"]
            yield lambda path=path, attach=attach: status(path, **bearer(attach["token"]))
        for name, field, port in (
            ("envdAccessToken", "X-Access-Token", 49983),
            ("trafficAccessToken", "E2B-Traffic-Access-Token", 1),
        ):
            if name in item:
                own = f"/v1/sandboxes/sbx_{uuid.UUID(item['sandboxID'])}/ports/1/open"
                api.post(own, {"visibility": "private"})
                headers = {"Host": f"{port}-{item['sandboxID']}.localhost", field: item[name]}
                yield lambda headers=headers: status("/files?path=/etc/hostname", **headers)
        if item.get("volumeID") and item.get("token"):
            path = f"/volumecontent/{item['volumeID']}/path?path=/"
            yield lambda path=path, item=item: status(path, **bearer(item["token"]))
        if "signature=" in str(item.get("url")):
            target = "{0.path}?{0.query}".format(urlsplit(item["url"]))
            yield lambda target=target: Call(api, "PUT", target, {}, b"x").read().status


@pytest.mark.timeout(600)
def test_a_revocation_ends_every_stream_and_further_token(server, owner, things, member):
    api, token_id = member
    walk, calls, probes = Walk(api, things), {}, []
    # An upload to a volume holds up its other calls, so uploads come last.
    for route in sorted(routes(), key=lambda route: bool(UPLOADS.search(route))):
        if not DISRUPTIVE.search(route):
            call = calls[route] = walk.call(route)
            found = list(further_tokens(api, things, call.body))
            has_token = re.search(r"dpt_|Token\"|\"token\"|signature=", call.body)
            assert found or not has_token or call.status >= 400, (route, call.body)
            assert all(probe() not in (401, 403) for probe in found), route
            probes += [(route, probe) for probe in found]
    streams = {route: call for route, call in calls.items() if call.streams}
    assert len(streams) > 20 and len(probes) > 12, (list(streams), len(probes))
    assert not [route for route, call in streams.items() if call.ends_by(0)]

    revoke(server, token_id)
    deadline = time.monotonic() + scaled(1)

    def is_over(call):
        """One whose reply is whole by now has a connection that waits for another request."""
        if call.ends_by(deadline):
            return True
        call.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            call.body += call.socket.recv(1 << 16).decode(errors="replace")
        return call.body.endswith("0\r\n\r\n")

    assert not [route for route, call in streams.items() if not is_over(call)]
    assert not [route for route, probe in probes if probe() not in (401, 403)]
    for call in calls.values():
        call.socket.close()
    for box in owner.sandboxes():
        if box["id"] != things["sandbox_id"]:
            owner.delete(box["id"])


def test_a_command_that_has_not_started_never_does(server, owner, things, member):
    api, token_id = member
    box = things["sandbox_id"]
    waiting, others = (each.command(box, "touch /started") for each in (api, owner))
    revoke(server, token_id)
    assert (
        Call(api, "GET", waiting["attach"]["events_url"], bearer(waiting["attach"]["token"]))
        .read()
        .status
        == 401
    )
    assert owner.run(box, "test -e /started").exit_code == 1
    assert list(owner.events(others))[-1]["type"] in ("process_exited", "closed")


def test_a_signed_url_ends_with_the_token_behind_it(server, things, member):
    from e2b.sandbox.signature import get_signature

    api, token_id = member
    envd = api.get(f"/sandboxes/{things['sandboxID']}")["envdAccessToken"]
    signature = get_signature("/etc/hostname", "read", "root", envd)["signature"]
    query = {"path": "/etc/hostname", "username": "root", "signature": signature}
    target = f"/files?{urlencode(query)}"
    assert Call(api, "GET", target, {}).read().status == 200
    revoke(server, token_id)
    assert Call(api, "GET", target, {}).read().status == 401


def test_expiry_ends_streams_too(server, owner, things):
    box, seconds = things["sandbox_id"], int(scaled(2))
    made = owner.post(
        f"/v1/sandboxes/{box}/port-sessions",
        {"port": 8000, "protocol": "http", "expires_in": f"{seconds}s"},
    )["attach"]
    drip = Call(owner, "GET", made["url"] + "/drip", bearer(made["token"])).read()
    brief, _ = connect(server, "--expires", f"{seconds}s", project="owner")
    events = follow_events(owner, brief.token)
    deadline = time.monotonic() + seconds + scaled(1)
    assert events.status == drip.status == 200 and events.is_open()
    assert events.ends_by(deadline) and drip.ends_by(deadline)


def test_a_ports_connections_end_with_its_session_and_its_setting(owner, things):
    route = f"/v1/sandboxes/{things['sandbox_id']}"
    host = {"Host": f"8000-{things['sandboxID']}.localhost"}

    def drip(token=None):
        call = Call(owner, "GET", "/drip", host | (bearer(token) if token else {})).read()
        assert call.status == 200
        return call

    owner.post(f"{route}/ports/8000/open", {"visibility": "public"})
    session = owner.post(f"{route}/port-sessions", {"port": 8000, "protocol": "http"})
    stranger, guest, own = drip(), drip(session["attach"]["token"]), drip(owner.token)
    owner.post(f"{route}/ports/8001/close")
    assert stranger.is_open()
    owner.post(f"{route}/ports/8000/open", {"visibility": "private"})
    assert stranger.ends() and guest.is_open()
    owner.checked("DELETE", f"{route}/sessions/{session['id']}")
    assert guest.ends() and own.is_open()
    owner.post(f"{route}/ports/8000/close")
    assert own.ends()
    owner.post(f"{route}/ports/8000/open")


@pytest.mark.direct("each replica has its own audit log")
def test_the_audit_log_names_the_token_behind_a_session_while_it_is_open(server, things, member):
    api, token_id = member
    attach = api.command(things["sandbox_id"], "sleep 1000")["attach"]
    headers = bearer(attach["token"]) | UPGRADE | {"X-Request-Id": "terminal"}
    terminal = Call(api, "GET", attach["url"], headers).read()

    def lines():
        entries = map(json.loads, (server.home / "control/audit.log").read_text().splitlines())
        own = (each for each in entries if each["request_id"] == "terminal")
        return [(token_id.endswith(each.get("token", "?")), each.get("cut")) for each in own]

    assert terminal.status == 101 and lines() == [(True, None)]
    revoke(server, token_id)
    wait_until(lambda: lines() == [(True, None), (True, "revoked")], "the second line", 5)


@pytest.mark.direct("it changes the one home's token")
def test_the_operators_sessions_end_when_that_token_is_changed(make_server):
    server = make_server()
    route = f"/v1/sandboxes/{server.api.create()}/port-sessions"
    attach = server.api.post(route, {"port": 8000, "protocol": "http"})["attach"]

    def status():
        return Call(server.api, "GET", attach["url"], bearer(attach["token"])).read().status

    server.restart()
    assert status() == 502
    server.token = server.api.token = "e2b_" + "5" * 40
    (server.home / "token").write_text(server.token)
    server.restart()
    assert status() == 401


@pytest.mark.slow
def test_a_revocation_reaches_the_other_replica(make_cluster):
    cluster = make_cluster(size=(2, 1))
    one, other = (replica.api for replica in cluster.replicas)
    made = one.post("/v1/tokens")
    events = follow_events(other, made["token"])
    assert events.status == 200 and events.is_open()
    one.checked("DELETE", f"/v1/tokens/{made['id']}")
    assert events.ends()
