"""The HTTP API's own rules: SPACE's first client, errors, paging and idempotency."""

import base64
import json
import re
import socket
import urllib.request
import uuid

import pytest
from harness import VMM, collect, read_events, scaled, wait_until

NOBODY = "sbx_00000000-0000-7000-8000-000000000000"


def details(response):
    return {pair["key"]: pair["value"] for pair in response.json()["details"]}


def test_the_sequence_of_spaces_first_client(server):
    """Uses only what `berth env` prints and the standard library, as that client does."""
    exports = re.findall(r"^export (\w+)='?([^'\n]*)", server.berth("env").stdout, re.M)
    env = dict(exports)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(method, path, body=None, step=None):
        headers = {
            "Authorization": f"Bearer {env['SPACE_API_TOKEN']}",
            "Accept": "application/json",
        }
        if step:
            headers["Idempotency-Key"] = f"first-sandbox-{step}-{uuid.uuid4().hex}"
        if body:
            headers["Content-Type"] = "application/json"
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(env["SPACE_API_URL"] + path, data, headers, method=method)
        with opener.open(request, timeout=scaled(30)) as reply:
            return json.load(reply)

    def poll(path, wanted, on_the_way):
        def arrived():
            state = call("GET", path)["state"]
            assert state in (wanted, *on_the_way)
            return state == wanted

        wait_until(arrived, f"{path} to be {wanted}")

    made = call("POST", "/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"}, "create")
    assert made["sandbox_id"].startswith("sbx_") and made["operation_id"].startswith("op_")
    box, operation = f"/v1/sandboxes/{made['sandbox_id']}", f"/v1/operations/{made['operation_id']}"
    poll(operation, "succeeded", ["queued", "running"])
    poll(box, "running", ["creating", "starting"])
    assert call("GET", f"{box}/processes?limit=1")["data"] == []

    argv = ["sh", "-c", 'printf "Hello from SPACE\\n"']
    command = call("POST", f"{box}/commands", {"command": argv, "timeout": "30s"}, "command")
    assert command["process_id"].startswith("proc_")
    assert command["attach"]["events_url"] == f"/v1/sessions/{command['session_id']}/events"
    request = urllib.request.Request(
        env["SPACE_DATA_PLANE_URL"] + command["attach"]["events_url"],
        headers={
            "Authorization": f"Bearer {command['attach']['token']}",
            "Accept": "text/event-stream",
        },
    )
    with opener.open(request, timeout=scaled(45)) as reply:
        body = reply.read().decode()
    assert body.endswith("\n\n")
    frames = [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:")]
    assert [frame["type"] for frame in frames] == [
        "attached",
        "process_started",
        "stdout",
        "process_exited",
        "closed",
    ]
    assert base64.b64decode(frames[2]["data_base64"], validate=True) == b"Hello from SPACE\n"
    assert (frames[3]["exit_code"], frames[3]["output_truncated"]) == (0, False)

    assert call("GET", "/v1/sandboxes?limit=10")["data"][0]["id"] == made["sandbox_id"]
    assert call("GET", box)["runtime"] == VMM
    deleted = call("DELETE", box, step="delete")
    poll(f"/v1/operations/{deleted['operation_id']}", "succeeded", ["queued", "running"])
    assert server.api.request("GET", box).status_code == 404


def test_every_route_but_the_public_ones_needs_a_token(api):
    document = api.get("/openapi.json")
    prefixes = {"sandbox": "sbx_", "session": "proc_", "process": "proc_", "operation": "op_"}
    public = set()
    for path, methods in document["paths"].items():
        url = re.sub(r"\{([a-z]+)\w*\}", lambda m: prefixes.get(m[1], "") + NOBODY[4:], path)
        for method in methods.keys() - {"parameters"}:
            for header in (None, "Bearer wrong", f"Bearer {api.token}x"):
                reply = api.request(method.upper(), url, headers={"Authorization": header})
                if reply.status_code != 401:
                    public.add(path)
    # An attach may bring its token in the first frame, so without a handshake it is a 400.
    assert public - {"/v1/sessions/{session_id}/attach"} == {
        "/healthz",
        "/readyz",
        "/openapi.json",
        "/openapi-m1.json",
    }


def test_an_attach_token_opens_one_session_and_nothing_else(api, sandbox):
    first, second = api.command(sandbox, "true"), api.command(sandbox, "true")
    token = first["attach"]["token"]
    as_first = {"Authorization": f"Bearer {token}"}

    assert api.request("GET", "/v1/sandboxes", headers=as_first).status_code == 401
    other = api.request("GET", second["attach"]["events_url"], headers=as_first)
    assert (other.status_code, other.json()["error"]["code"]) == (401, "unauthorized")
    in_url = api.request("GET", first["attach"]["events_url"], params={"token": token})
    assert in_url.status_code == 400 and token not in in_url.text
    assert collect(api.events(first)).exit_code == 0


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"{", 400, "JSON"),
        (b'{"template": "base", "template": "seed"}', 400, "duplicate"),
        (b'{"template": "base", "name": "a\\u0000"}', 400, "NUL"),
        (b'{"template": "base", "name": "\xff"}', 400, "JSON"),
        (b"[" * 100_000, 400, "JSON"),
        (b" " * (2 * 2**20 + 1), 413, "large"),
        (b"[]", 422, "object"),
        ({}, 422, "template"),
        ({"template": 1}, 422, "template"),
        ({"template": "../base"}, 400, "template"),
        ({"template": "absent"}, 400, "absent"),
        ({"template": "base", "runtime": "gvisor"}, 400, "runtime"),
        ({"template": "base", "name": "n" * 257}, 400, "name"),
        ({"template": "base", "resources": {"vcpu": 0}}, 400, "resources.vcpu"),
        ({"template": "base", "env": {"A": "v" * 8193}}, 400, "env"),
        ({"template": "base", "metadata": {"a": 1.5}}, 422, "metadata"),
        ({"template": "base", "network_policy": {"egres": {}}}, 400, "egres"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_create_is_refused_by_cause_and_leaves_nothing(api, body, status, named):
    before = api.sandboxes()
    data = body if isinstance(body, bytes) else json.dumps(body)

    headers = {"Content-Type": "application/json", "X-Request-Id": "mine:1"}
    reply = api.request("POST", "/v1/sandboxes", data=data, headers=headers)

    assert reply.status_code == status
    error = reply.json()
    assert named in error["message"]
    assert (error["code"], error["retryable"]) == ("invalid_request", False)
    assert error["request_id"] == reply.headers["x-request-id"] == "mine:1"
    assert api.sandboxes() == before


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/v1/sandboxes/nonsense", {}, 400),
        ("GET", f"/v1/sandboxes/{NOBODY}", {}, 404),
        ("GET", f"/api/v1/sandboxes/{NOBODY}/processes", {}, 404),
        ("POST", f"/v1/sandboxes/{NOBODY}:dance", {}, 400),
        ("PUT", "/v1/sandboxes", {}, 405),
        ("GET", "/v1/sandboxes?cursor=pc1_x.y", {}, 400),
        ("GET", "/v1/sandboxes?limit=-1", {}, 400),
        ("POST", "/v1/sandboxes", {"data": '{"template": "base"}'}, 415),
        ("DELETE", f"/v1/sandboxes/{NOBODY}", {"headers": {"Idempotency-Key": None}}, 400),
        ("GET", "/v1/sandboxes", {"headers": {"Padding": "x" * 100_000}}, 431),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_refusals_have_the_same_shape(api, method, path, options, status):
    reply = api.request(method, path, **options)

    assert reply.status_code == status
    assert reply.json().keys() == {"code", "message", "request_id", "retryable", "details"}
    assert reply.headers["x-request-id"].startswith("req_")


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), scaled(10)) as client:
        client.sendall(
            f"POST /v1/sandboxes HTTP/1.1\r\nAuthorization: Bearer {server.token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {2**40}\r\n\r\n".encode()
        )
        assert client.recv(100).startswith(b"HTTP/1.1 413 ")


def test_a_key_replays_its_request_and_refuses_another(api):
    key = {"Idempotency-Key": str(uuid.uuid4()), "Prefer": "wait"}
    made = api.post("/v1/sandboxes", {"template": "base", "name": "once"}, headers=key)
    assert made["operation"]["state"] == "succeeded"

    assert api.post("/v1/sandboxes", {"name": "once", "template": "base"}, headers=key) == made
    other = api.request("POST", "/v1/sandboxes", json={"template": "base"}, headers=key)
    assert (other.status_code, other.json()["code"]) == (409, "idempotency_conflict")

    # Keys are scoped by route, and a delete replays even though its sandbox is gone.
    path = f"/v1/sandboxes/{made['sandbox_id']}"
    deleted = api.checked("DELETE", path, headers=key).json()
    assert api.checked("DELETE", path, headers=key).json() == deleted
    assert api.request("DELETE", path).status_code == 404


def test_a_repeated_command_runs_once(api, sandbox):
    path = f"/v1/sandboxes/{sandbox}/commands"
    body = {"command": ["sh", "-c", "echo ran >>/tmp/runs"]}
    key = {"Idempotency-Key": "the same"}
    first, second = (api.post(path, body, headers=key) for _ in range(2))

    assert first["process_id"] == second["process_id"]
    assert first["attach"]["token"] != second["attach"]["token"]
    assert api.run(sandbox, "test -e /tmp/runs").exit_code == 1
    assert [collect(api.events(command)).exit_code for command in (first, second)] == [0, 0]
    assert api.output(sandbox, "cat /tmp/runs") == "ran\n"


def test_a_command_can_stream_in_its_own_reply(api, sandbox):
    reply = api.checked(
        "POST",
        f"/v1/sandboxes/{sandbox}/commands",
        json={"command": ["echo", "$HOME; <b>"]},
        headers={"Accept": "text/event-stream"},
        stream=True,
    )
    outcome = collect(read_events(reply))

    assert (reply.status_code, outcome.events[0]["type"]) == (201, "command")
    assert outcome.text == "$HOME; <b>\n"


def test_pages_hold_each_item_once_newest_first(api, make_sandbox):
    made = [make_sandbox() for _ in range(3)]
    seen, cursor = [], None
    while True:
        page = api.get("/v1/sandboxes", limit=2, cursor=cursor)
        assert len(page["data"]) <= 2
        seen += [sandbox["id"] for sandbox in page["data"]]
        if not (cursor := page["next_cursor"]):
            break
        assert re.fullmatch(r"pc1_[\w-]+\.[\w-]+", cursor)

    assert seen[:3] == made[::-1]
    assert len(seen) == len(set(seen)) == len(api.sandboxes())


def test_a_sandbox_that_is_not_running_says_how_to_wake_it(api, sandbox):
    api.act(sandbox, "suspend")

    reply = api.request("POST", f"/v1/sandboxes/{sandbox}/commands", json={"command": ["true"]})

    assert (reply.status_code, reply.json()["code"]) == (409, "conflict")
    assert list(details(reply).items()) == [
        ("reason", "sandbox_not_running"),
        ("state", "suspended"),
        ("wake", f"POST /v1/sandboxes/{sandbox}:wake"),
    ]


def test_an_update_checks_a_policy_that_its_mode_leaves_unused(api, sandbox):
    path = f"/v1/sandboxes/{sandbox}"

    def inherit(setting, policy):
        change = {"mode": "inherit_template_default", "policy": policy}
        return api.request("PATCH", path, json={setting: change})

    for setting in ("network_policy", "auto_lifecycle"):
        assert inherit(setting, True).status_code == 422
    assert inherit("network_policy", {"egress": {"default_action": "maybe"}}).status_code == 400
    assert inherit("auto_lifecycle", {"stages": [{"action": "maybe"}]}).status_code == 422

    api.wait(inherit("network_policy", {"egress": {"default_action": "allow"}}).json())
    assert details(api.request("GET", f"{path}/network-policy"))["reason"] == "policy_not_found"
