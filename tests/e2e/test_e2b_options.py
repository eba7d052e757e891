"""Each option in E2B's OpenAPI document is honoured or refused.

The document is read from the client that the pinned SDK has generated from it. When a newer SDK
adds an option, berth refuses it until it is listed here as honoured.
"""

import ast
import re
import uuid
from pathlib import Path

import e2b
import pytest
from e2b import Sandbox, SandboxException, Secret
from harness.e2b import as_client_of

CLIENTS = [Path(e2b.__file__).parent / part / "client" for part in ("api", "volume")]
NOBODY = "00000000000070008000000000000000"
REFUSAL = "is not supported by berth"
# /sandboxes/metrics is taken for a sandbox.
NO_ROUTE = ("no such route", "no sandbox metrics")

EGRESS = "allowOut denyOut rules.*.transform.headers"
CREATE = (
    "templateID timeout cpuCount memoryMB autoPause autoPauseMemory autoResume.enabled metadata"
    " envVars allow_internet_access volumeMounts.name volumeMounts.path network.allowPublicTraffic"
    " network.maskRequestHost "
    + " ".join(f"network.{name}" for name in EGRESS.split())
    # The SDK starts the MCP gateway itself, as a command.
    + " mcp"
)
SETTINGS = "?path ?uid ?gid ?mode ?force"
HONOURED = {
    "POST /sandboxes": f"{CREATE} secure",
    "POST /v2/sandboxes": CREATE,
    "GET /sandboxes": "?metadata",
    "GET /v2/sandboxes": "?metadata ?state ?order ?startedAfter ?template ?nextToken ?limit",
    "GET /sandboxes/{}/logs": "?start ?limit",
    "GET /v2/sandboxes/{}/logs": "?cursor ?limit ?direction ?level ?search",
    "GET /sandboxes/{}/metrics": "?start ?end",
    "POST /sandboxes/{}/connect": "timeout memory",
    "POST /v2/sandboxes/{}/connect": "timeout memory",
    "POST /sandboxes/{}/resume": "timeout memory autoPause",
    "POST /sandboxes/{}/fork": "timeout count",
    "POST /sandboxes/{}/pause": "memory",
    "POST /sandboxes/{}/snapshots": "name",
    "POST /sandboxes/{}/timeout": "timeout",
    "PUT /sandboxes/{}/network": f"{EGRESS} allow_internet_access",
    "GET /secrets": "?nextToken ?limit",
    "GET /secrets/{}": "?includePlaceholder",
    "POST /secrets": "name value metadata",
    "POST /secrets/{}": "value metadata",
    "GET /snapshots": "?sandboxID ?name ?limit ?nextToken",
    "POST /templates/tags": "target tags",
    "DELETE /templates/tags": "name tags",
    "GET /templates/{}/builds/{}/status": "?logsOffset ?limit",
    "POST /v3/templates": "name alias tags cpuCount memoryMB",
    "POST /v2/templates/{}/builds/{}": "fromImage fromTemplate fromImageRegistry force startCmd"
    " readyCmd steps.type steps.args steps.filesHash steps.force",
    "POST /volumes": "name",
    "GET /volumecontent/{}/dir": "?path ?depth",
    "POST /volumecontent/{}/dir": SETTINGS,
    "GET /volumecontent/{}/file": "?path",
    "PUT /volumecontent/{}/file": SETTINGS,
    "GET /volumecontent/{}/path": "?path",
    "PATCH /volumecontent/{}/path": "?path uid gid mode",
    "DELETE /volumecontent/{}/path": "?path",
}


def read_models():
    """{model: {option: annotation}}. The values of a map are the option `*`."""
    models = {}
    for file in (file for client in CLIENTS for file in client.glob("models/[!_]*.py")):
        source = file.read_text()
        (model,) = (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef))
        types = {
            field.target.id.replace("_", ""): ast.unparse(field.annotation)
            for field in model.body
            if isinstance(field, ast.AnnAssign)
        }
        names = re.findall(r'd\.pop\(\s*"(\w+)"', source)
        fields = {name: types[name.lower().replace("_", "")] for name in names}
        models[model.name] = fields or ({"*": types["additionalproperties"]} if types else {})
    return models


def body_options(models, annotation, honoured, prefix=""):
    """Each option's path, and a body that gives it a value which no default has."""
    inner = next((word for word in re.findall(r"\w+", annotation) if word in models), None)
    for name, kind in models.get(inner, {}).items():
        path = prefix + name
        if any(each.startswith(f"{path}.") for each in honoured):
            found = body_options(models, kind, honoured, f"{path}.")
        else:
            found = [(path, 7)]
        for option, value in found:
            yield option, [{name: value}] if "list[" in annotation else {name: value}


def route_sources():
    for file in sorted(file for client in CLIENTS for file in client.glob("api/*/[!_]*.py")):
        source = file.read_text()
        method, url = re.search(r'"method": "(\w+)",\s*"url": f?"([^"]+)"', source).groups()
        yield f"{method.upper()} {re.sub('{[^}]*}', '{}', url)}", source


def routes():
    models = read_models()
    for route, source in route_sources():
        names = re.findall(r'params\["(\w+)"\]', source)
        options = [(f"?{name}", {"params": {name: "7"}}) for name in names]
        if body := re.search(r"body: (.*),", source):
            found = body_options(models, body[1], HONOURED.get(route, "").split())
            options += [(option, {"json": value}) for option, value in found]
        yield route, options


@pytest.fixture(scope="module")
def server(e2b_server):
    return e2b_server


@pytest.fixture(autouse=True)
def environment(tidy, monkeypatch):
    with as_client_of(tidy, monkeypatch):
        yield


def test_each_option_is_honoured_or_refused(api):
    """No request here is complete, so none has an effect."""
    volume = api.post("/volumes", {"name": "options"})
    api.checked("DELETE", f"/volumes/{volume['volumeID']}")
    wrong, seen = [], {}
    for route, options in routes():
        method, path = route.split()
        is_content = path.startswith("/volumecontent")
        path = path.replace("{}", volume["volumeID"] if is_content else NOBODY)
        headers = {"Authorization": f"Bearer {volume['token']}"} if is_content else {}
        seen[route] = {option for option, _ in options}
        for option, request in options:
            reply = api.request(method, path, headers=headers, **request)
            has_no_route = reply.status_code == 405 or any(text in reply.text for text in NO_ROUTE)
            is_named = f"{option.lstrip('?')} " in reply.text and reply.status_code == 400
            is_refused = has_no_route or (is_named and REFUSAL in reply.text)
            if is_refused == (option in HONOURED.get(route, "").split()):
                wrong.append(f"{route} {option}: {reply.status_code} {reply.text}")
    assert not wrong
    assert sum(map(len, seen.values())) > 150
    assert all(set(names.split()) <= seen[route] for route, names in HONOURED.items())


def wildcard_and_exact(headers):
    def rule(headers):
        return [{"transform": {"headers": headers}}]

    return {"rules": {"*.api.test": rule({"X-Key": "a-real-value"}), "a.api.test": rule(headers)}}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"network": {"exposeLocalhostPorts": False}}, "network.exposeLocalhostPorts"),
        ({"network": {"fromANewerSdk": False}}, "network.fromANewerSdk"),
        ({"network": {"rules": {"api.test": {"transform": {}}}}}, "rules"),
        ({"network": wildcard_and_exact({"X-Other": "1"})}, "X-Key"),
        ({"autoPause": True, "autoPauseMemory": False, "autoResume": {"enabled": True}}, "autoRes"),
    ],
)
def test_a_create_that_would_not_be_as_asked_is_refused(api, fields, complaint):
    reply = api.request("POST", "/v2/sandboxes", json={"templateID": "no-such", **fields})
    assert (reply.status_code, complaint in reply.text) == (400, True), reply.text


def test_values_that_berth_has_anyway_are_taken_and_the_others_are_not(api):
    network = {"expose_localhost_ports": True, "dns_servers": []}
    box = Sandbox.create(network={**network, **wildcard_and_exact({"x-key": "its-own-value"})})
    path = f"/sandboxes/{box.sandbox_id}"
    with pytest.raises(SandboxException, match="memory"):
        box.create_snapshot(mode="filesystem")
    assert api.request("POST", f"{path}/resume", json={"autoPause": False}).ok
    assert "autoPause" in api.request("POST", f"{path}/resume", json={"autoPause": True}).text


def test_a_repeat_with_its_key_has_no_second_effect(api):
    """On each route for which the document has that header, the only one that it has."""
    tried = set()

    def twice(route, body, *ids):
        path, headers = route.format(*ids), {"Idempotency-Key": str(uuid.uuid4())}
        first, second = (api.request("POST", path, json=body, headers=headers) for _ in range(2))
        assert first.ok and (second.status_code, second.json()) == (first.status_code, first.json())
        tried.add(f"POST {route}")
        return first.json()

    box = twice("/v2/sandboxes", {"templateID": "base"})["sandboxID"]
    saved = twice("/sandboxes/{}/snapshots", {}, box)["snapshotID"]
    twice("/v2/sandboxes", {"templateID": saved})
    twice("/sandboxes/{}/fork", {}, box)
    assert len(api.sandboxes()) == 3
    twice("/secrets", {"name": "once", "value": "the-real-value"})
    assert Secret.destroy("once")
    twice("/templates/tags", {"target": "base", "tags": ["once"]})
    api.checked("DELETE", "/templates/tags", json={"name": "base", "tags": ["once"]})
    build = twice("/v3/templates", {"name": "once"})["buildID"]
    twice("/v2/templates/{}/builds/{}", {"fromImage": "127.0.0.1:1/image"}, "once", build)

    headers = {
        (route, name)
        for route, source in route_sources()
        for name in re.findall(r'headers\["([\w-]+)"\]', source)
        if name != "Content-Type"
    }
    assert headers == {(route, "Idempotency-Key") for route in tried}


def test_the_filters_of_a_log_are_honoured(api):
    path = f"/sandboxes/{Sandbox.create().sandbox_id}/logs"

    def messages(**query):
        return [entry["message"] for entry in api.get(f"/v2{path}", **query)["logs"]]

    every = messages()
    assert len(every) > 1
    assert messages(limit=1) == [line["line"] for line in api.get(path, limit=1)["logs"]]
    assert messages(limit=1) == every[:1]
    assert messages(direction="backward", limit=2) == every[::-1][:2]
    assert messages(search="completed") == [line for line in every if "completed" in line] != []
    assert (messages(level="info"), messages(level="warn")) == (every, [])


def test_a_secrets_placeholder_is_included_unless_it_is_not_wanted():
    Secret.create("shown", "the-real-value")
    assert Secret.get_info("shown", include_placeholder=True).placeholder == Secret.fill("shown")
    assert Secret.get_info("shown", include_placeholder=False).placeholder is None
    assert Secret.destroy("shown")
