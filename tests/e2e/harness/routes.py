"""Every route of every dialect, and what a request for each needs."""

import hashlib
import json
import re
import subprocess

from .api import Api
from .images import busybox_layer
from .settings import BUILD

PUBLIC = {"/", "/console", "/console/{rest}", "/health", "/healthz", "/readyz"}
PUBLIC |= {"/openapi.json", "/openapi-m1.json"}
NAME = "hidden"


def connect(server, *flags, project=None):
    env = {"BERTH_PROJECT": project} if project else {}
    made = json.loads(server.berth("token", "create", "--json", *flags, env=env).stdout)
    return Api(server.url, made["token"]), made["id"]


def make_things(server, owner, folder):
    """One of each of the owner's objects, by the names that routes have for them."""
    root = folder / "root.tar"
    root.write_bytes(busybox_layer())
    env = {"BERTH_TOKEN": owner.token}
    server.berth("template", "import", NAME, root, env=env)
    server.berth("secret", "set", NAME, "--host", "a.test", input="the-owners-secret", env=env)
    owner.post("/secrets", {"name": NAME, "value": "the-owners-other-secret"})
    handle = owner.post("/v1/sandboxes", {"template": "base"}, headers={"Prefer": "wait"})
    sandbox = handle["sandbox_id"]
    process = owner.command(sandbox, "touch /hidden; sleep 1000", detach=True)["process_id"]
    volume = owner.post("/volumes", {"name": NAME})["volumeID"]
    session = owner.post(f"/v1/sandboxes/{sandbox}/port-sessions", {"port": 80, "protocol": "http"})
    reference = owner.post("/v1/credential-references", {"request_id": "1", "secret_arn": NAME})
    build = owner.post("/v3/templates", {"name": f"{NAME}-build"})
    return {
        "sandbox_id": sandbox,
        "sandboxID": owner.get("/sandboxes")[0]["sandboxID"],
        "process_id": process,
        "session_id": session["attach"]["url"].split("/")[3],
        "operation_id": handle["operation_id"],
        "snapshot_id": owner.snapshot(sandbox),
        "volume_id": owner.get("/v1/volumes")["volumes"][0]["id"],
        "volumeID": volume,
        "token_id": connect(server, project="owner")[1],
        "reference_id": reference["credential_reference_id"],
        "templateID": NAME,
        "buildID": build["buildID"],
        "digest": hashlib.sha256(root.read_bytes()).hexdigest(),
        "hash": "1" * 64,
        "name": NAME,
        "rest": NAME,
        "port": "80",
        "node_id": sandbox.removeprefix("sbx_"),
        "orphan_id": sandbox.removeprefix("sbx_"),
    }


def bodies(things):
    """Valid ones, so that a refusal is for whose object it is. By the end of the route."""
    path = {"path": "/hidden"}
    secret = {"value": "a-value-of-the-other", "hosts": ["a.test"]}
    return {
        "POST /v1/sandboxes": {"template": NAME},
        "sandboxes": {"templateID": NAME},
        "/timeout": {"timeout": 1},
        "/connect": {"timeout": 1},
        "/resume": {"timeout": 1},
        "POST /templates/tags": {"target": NAME, "tags": ["x"]},
        "DELETE /templates/tags": {"name": NAME, "tags": ["latest"]},
        "POST /secrets/{rest}": {"value": "a-value-of-the-other"},
        "/builds/{buildID}": {"fromTemplate": "base"},
        ":tag": {"source": NAME, "name": "copy"},
        "PATCH /v1/sandboxes/{sandbox_id}": {"name": "renamed"},
        ":set_timeout": {"timeout": "1s"},
        ":allow": {"destination": "a.test"},
        ":enable_snapshots": {"interval": "5m"},
        ":rollback": {"snapshot_name": things["snapshot_id"]},
        "/secrets/{name}": secret,
        "/commands": {"command": ["true"]},
        ":signal": {"signal": 9},
        "/port-sessions": {"port": 80, "protocol": "http"},
        "/protocol-sessions": {"port": 80, "protocol": "cdp"},
        ":stat": path,
        ":list": path,
        ":mkdir": path,
        ":remove": path,
        ":read": {**path, "length": 1},
        ":write": {**path, "data_base64": ""},
        ":write_batch": {"entries": [{**path, "data_base64": ""}]},
        ":rename": {"old_path": "/hidden", "new_path": "/moved"},
    }


def routes():
    listed = subprocess.run([BUILD / "tests/list_routes"], capture_output=True, text=True)
    assert listed.stdout.count("\n") > 150, listed
    return [line for line in listed.stdout.splitlines() if line.split()[1] not in PUBLIC]


def request_for(route, things, token):
    """A parameter that `things` lacks fails the test."""
    method, pattern = route.split()
    path = re.sub(r"{(\w+)}", lambda name: things[name[1]], pattern)
    body = next((body for end, body in bodies(things).items() if route.endswith(end)), {})
    headers = {"Authorization": token and f"Bearer {token}"}
    if not pattern.startswith(("/v1/", "/metrics")):
        headers |= {"X-API-Key": token, "X-Access-Token": token}
    if pattern == "/files" or pattern.startswith(("/process.", "/filesystem.")):
        headers |= {"E2b-Sandbox-Id": things["sandboxID"], "E2b-Sandbox-Port": "49983"}
    query = {"path": "/hidden"} if re.search("content|archive|^/files", pattern) else {}
    query |= {"to": things["sandbox_id"]} if pattern == "/v1/diff" else {}
    method = method.replace("*", "GET")
    return method, path, query, headers, None if method == "GET" else body
