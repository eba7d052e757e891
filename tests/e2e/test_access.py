"""Projects, tokens and quotas, on every route of every dialect."""

import hashlib

import pytest
from harness import wait_until
from harness.api import Api
from harness.routes import NAME, connect, make_things, request_for, routes

# They name nobody's object, so another project is served, with what is its own.
OWN = {
    "GET /sandboxes", "GET /v2/sandboxes", "GET /snapshots", "GET /templates", "GET /secrets",
    "GET /volumes", "POST /secrets", "POST /volumes", "POST /v3/templates",
    "GET /v1/server", "GET /v1/templates", "GET /v1/sandboxes", "GET /v1/snapshots", "GET /v1/tree",
    "GET /v1/volumes", "POST /v1/volumes", "GET /v1/secrets", "PUT /v1/secrets/{name}",
    "POST /v1/credential-references", "POST /v1/layers", "POST /v1/templates:import",
    "POST /v1/templates:build", "GET /v1/events",
}  # fmt: skip


@pytest.fixture(scope="module")
def server(make_module_server):
    made = make_module_server()
    for project in "owner", "other":
        made.berth("project", "set", project)
    return made


@pytest.fixture(scope="module")
def owner(server):
    api, _ = connect(server, project="owner")
    yield api
    api.clear()


@pytest.fixture(scope="module")
def other(server):
    api, _ = connect(server, project="other")
    yield api
    api.clear()


@pytest.fixture(scope="module")
def things(server, owner, tmp_path_factory):
    return make_things(server, owner, tmp_path_factory.mktemp("root"))


def call(server, route, things, token):
    method, path, query, headers, body = request_for(route, things, token)
    return Api(server.url, "").request(method, path, json=body, params=query, headers=headers)


def assert_untouched(owner, things):
    sandbox = things["sandbox_id"]
    assert owner.output(sandbox, "ls /hidden; pgrep -c sleep || grep -l ^sleep /proc/*/comm")
    assert [each["id"] for each in owner.sandboxes()] == [sandbox]
    assert [each["id"] for each in owner.snapshots()] == [things["snapshot_id"]]
    assert [each["volumeID"] for each in owner.get("/volumes")] == [things["volumeID"]]
    assert owner.get(f"/v1/templates/{NAME}") and owner.get(f"/secrets/{NAME}")


def test_no_token_and_a_revoked_one_get_nothing(server, owner, things):
    revoked, token_id = connect(server, project="owner")
    assert revoked.sandbox(things["sandbox_id"])
    server.berth("token", "revoke", token_id, env={"BERTH_PROJECT": "owner"})
    wrong = {}
    for route in routes():
        for token in None, revoked.token:
            reply = call(server, route, things, token)
            if reply.status_code != 401:
                wrong[route] = reply.status_code, reply.text
    # A WebSocket may bring its token in its first frame; this request is no WebSocket.
    assert wrong.pop("GET /v1/sessions/{session_id}/attach")[0] in (400, 426)
    assert not wrong, wrong
    assert_untouched(owner, things)


def test_another_project_gets_nothing(server, owner, other, things):
    ids = [value[-12:] for value in things.values() if len(value) > 20 and "1111" not in value]
    assert set(routes()) >= OWN
    wrong = {}
    # Those that make things go last, so that the others find nothing of the same name.
    for route in sorted(routes(), key=lambda route: route in OWN and not route.startswith("GET")):
        reply = call(server, route, things, other.token)
        if route in OWN:
            markers = [*ids, NAME] if route.startswith("GET") else ids
            is_right = reply.status_code < 500 and not any(each in reply.text for each in markers)
        elif route == "GET /v1/layers/{digest}":
            is_right = (
                not reply.json()["found"]
                and call(server, route, things, owner.token).json()["found"]
            )
        else:
            is_right = reply.status_code in (401, 403, 404) or "is no template" in reply.text
        if not is_right:
            wrong[route] = reply.status_code, reply.text
    assert not wrong, "\n".join(f"{route}: {what}" for route, what in wrong.items())
    assert_untouched(owner, things)
    posing = other.request("GET", "/v1/sandboxes", headers={"X-Berth-Project": "owner"})
    assert posing.status_code == 403


def test_a_read_only_token_changes_nothing(server, owner, things):
    reader, _ = connect(server, "--read-only", project="owner")
    reads = ("files:stat", "files:list", "files:read")
    for route in routes():
        if not route.startswith("GET") and not route.endswith(reads):
            assert call(server, route, things, reader.token).status_code in (401, 403), route
    assert reader.post(f"/v1/sandboxes/{things['sandbox_id']}/files:stat", {"path": "/hidden"})
    for path in f"/sandboxes/{things['sandboxID']}", f"/volumes/{things['volumeID']}":
        assert not any(value for key, value in reader.get(path).items() if "token" in key.lower())
        assert any(value for key, value in owner.get(path).items() if "token" in key.lower())
    assert_untouched(owner, things)


def test_a_token_for_one_sandbox(server, owner, things):
    second = owner.create()
    narrow, _ = connect(server, "--sandbox", second, project="owner")
    assert narrow.output(second, "echo mine") == "mine\n"
    assert [each["id"] for each in narrow.sandboxes()] == [second]
    served = {
        r
        for r in routes()
        if call(server, r, things, narrow.token).status_code not in (401, 403, 404)
    }
    assert served == {"GET /v1/server", "GET /sandboxes", "GET /v2/sandboxes", "GET /v1/sandboxes"}
    owner.delete(second)
    assert_untouched(owner, things)


@pytest.mark.direct("it reads SQLite's file")
def test_tokens_expire_and_are_stored_hashed(server):
    brief, _ = connect(server, "--expires", "2s")
    assert brief.request("GET", "/v1/sandboxes").ok
    stored = b"".join(path.read_bytes() for path in (server.home / "control").glob("*.db*"))
    assert b"owner" in stored and brief.token[-32:].encode() not in stored
    wait_until(lambda: brief.request("GET", "/v1/sandboxes").status_code == 401, "the expiry")


def test_quotas_hold_in_both_dialects(server):
    server.api.checked(
        "PUT", "/v1/projects/small", json={"quotas": {"sandboxes": 1, "snapshots": 0}}
    )
    small, _ = connect(server, project="small")
    sandbox = small.create()
    for path, body in [
        ("/v1/sandboxes", {"template": "base"}),
        ("/v2/sandboxes", {"templateID": "base"}),
        (f"/v1/sandboxes/{sandbox}:fork", {}),
        (f"/v1/sandboxes/{sandbox}:checkpoint", {}),
    ]:
        refusal = small.request("POST", path, json=body)
        assert not refusal.ok and "quota" in refusal.text, path
    assert server.berth("project", "rm", "small", check=False).returncode
    authority = f"node/**/authorities/{hashlib.sha256(b'small').hexdigest()}*"
    assert server.find(authority)
    small.delete(sandbox)
    small.delete(small.create())
    server.berth("project", "rm", "small")
    assert small.request("GET", "/v1/sandboxes").status_code == 401
    wait_until(lambda: not server.find(authority), "its certificate authority to go")


def test_only_the_operator_changes_the_common_base(server):
    member, _ = connect(server)
    server.berth("template", "tag", "base", "mine", env={"BERTH_TOKEN": member.token})
    for command in ("tag", "mine", "base"), ("rm", "base:latest"):
        refusal = server.berth("template", *command, env={"BERTH_TOKEN": member.token}, check=False)
        assert refusal.returncode and "only the operator" in refusal.stderr
