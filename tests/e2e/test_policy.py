"""A network policy as its owner meets it: refusals, edits, the log, the ceiling and a proxy."""

import base64
import json
import re
import socket
import threading

import pytest
from harness import read_events
from harness.sites import Handler, Site
from harness.stage import Echo, fresh_stage, make_world


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    return make_world(make_module_server, tmp_path_factory)


@pytest.fixture
def stage(world):
    yield from fresh_stage(world)


def test_a_refusal_explains_itself_and_its_command_works(stage):
    stage.create("--allow", "GET api.test:443/v1")
    assert stage.status("curl -s https://api.test/v1/models") == "200"
    for request in ("-d x https://api.test/v1/chat", "http://other.test/"):
        page = stage.output(f"curl -s {request}")
        sandbox, wanted = re.search(r"berth net allow (\S+) '(.*)'", page).groups()
        stage.berth("net", "allow", sandbox, wanted)
        assert stage.output(f"curl -s {request}") == "welcome"
    assert stage.status("curl -s -X DELETE https://api.test/v1/chat") == "403"
    assert [r.line.split()[0] for r in stage.seen] == ["GET", "POST", "GET"]


def test_a_redirect_to_an_unlisted_host_fails_each_time(stage):
    stage.create("--allow", "api.test")
    codes = stage.output(
        "curl -sk -m 60 -L -w '\n%{http_code}\n' -H 'Connection: close' 'https://api.test/to/unlisted.test?[1-50]'"
    )
    assert codes.splitlines().count("403") == 50
    assert stage.await_entry(kind="connection", host="unlisted.test")["why"] == "no rule allows it"


def test_an_edit_cuts_what_it_forbids_and_the_ceiling_holds(stage):
    stage.create("--allow", "*")
    assert "operator" in stage.output("curl -s http://banned.test/")
    with stage.api.attach(
        stage.api.command(stage.id, "curl -skN https://api.test/events; echo cut $?")
    ) as stream:
        stream.read_until(b"data: first")
        stage.berth("net", "deny", stage.id, "api.test")
        assert stage.api.get(f"/v1/sandboxes/{stage.id}/stats")["tcp_active_connections"] == 0
        stream.read_until(b"cut 56")
    stage.await_entry(verdict="cut", host="api.test")

    path = f"/v1/sandboxes/{stage.id}"
    before = stage.api.get(f"{path}/network-policy")
    bad = {"egress": {"default_action": "allow", "deny": [{"domain": "a.test", "methods": ["GO"]}]}}
    reply = stage.api.request(
        "PATCH", path, json={"network_policy": {"mode": "set", "policy": bad}}
    )
    assert (reply.status_code, "egress.deny[0].methods" in reply.text) == (400, True)
    reply = stage.api.request(
        "PATCH",
        path,
        json={"network_policy": {"mode": "inherit_template_default"}},
        headers={"If-Match": '"stale"'},
    )
    assert reply.status_code == 412
    assert stage.api.get(f"{path}/network-policy") == before


def test_the_log_can_be_followed_and_turned_into_a_policy(stage):
    stage.create("--allow", "*")
    follower = stage.server.spawn("net", "log", "--follow", "--json", stage.id)
    stage.output("curl -sk https://api.test/ http://other.test/ http://banned.test/")
    assert (
        json.loads(follower.stdout.readline()).items()
        >= {"kind": "lookup", "host": "api.test"}.items()
    )
    closed = stage.await_entry(verdict="closed", host="other.test")
    assert closed["received"] > len("welcome")
    first = stage.log()[0]["id"]
    headers = {"Accept": "text/event-stream", "Last-Event-ID": str(first)}
    with stage.api.request(
        "GET", f"/v1/sandboxes/{stage.id}/network-log", headers=headers, stream=True
    ) as events:
        assert next(read_events(events))["host"] == "api.test"
    stage.api.act(stage.id, "stop")
    assert (
        stage.berth("net", "suggest", stage.id).stdout
        == "--allow api.test:443 --allow other.test:80\n"
    )
    stage.api.delete(stage.id)
    assert follower.wait(60) == 0


def test_connections_are_capped(stage):
    stage.id = stage.api.create(
        network_policy={"egress": {"default_action": "allow"}, "limits": {"connections": 1}}
    )
    page = stage.output(
        [
            "bash",
            "-c",
            "exec 3<>/dev/tcp/api.test/80;"
            "printf 'GET /events HTTP/1.1\\r\\nHost: api.test\\r\\n\\r\\n' >&3;"
            "read <&3; curl -s http://api.test/",
        ]
    )
    assert "1 connections open" in page


class Tunnel(Handler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", 80)) as upstream:
            self.begin(200, {})
            threading.Thread(
                target=lambda: upstream.sendall(self.connection.recv(4096)), daemon=True
            ).start()
            while data := upstream.recv(4096):
                self.wfile.write(data)


def test_an_upstream_proxy_carries_what_is_allowed(make_server):
    server = make_server(
        isolated=True, config={"upstream-proxy": "http://me:p%40ss@127.0.0.1:3128"}
    )
    server.namespace.serve(Site, ("127.0.0.1", 80), Echo)
    proxy = server.namespace.serve(Site, ("127.0.0.1", 3128), Tunnel)
    script = "curl -s http://far.test/; curl -s -o /dev/null -w '%{http_code}' http://other.test/"
    assert (
        server.berth("run", "--allow", "far.test", "--", "sh", "-c", script).stdout == "welcome403"
    )
    assert proxy.seen == [("far.test:80", f"Basic {base64.b64encode(b'me:p@ss').decode()}")]


@pytest.mark.direct("it changes the one server's flags")
def test_a_new_ceiling_reaches_a_running_sandbox(make_server):
    server = make_server("--resolve=a.test=127.0.0.1", "--resolve=b.test=127.0.0.1", isolated=True)
    server.namespace.serve(Site, ("127.0.0.1", 80), Echo)
    box = server.berth("create", "--allow", "*").stdout.strip()
    script = "for host in a b; do curl -s -o /dev/null -w '%{http_code} ' http://$host.test/; done"
    assert server.api.output(box, script) == "200 200 "
    server.flags.append("--ceiling-allow=a.test")
    server.restart()
    assert server.api.output(box, script) == "200 403 "
