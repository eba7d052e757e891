"""A misspelt field or parameter is refused. One that resembles none is ignored, as SPACE has it."""

import json
import re

import pytest

UUID = "00000000-0000-7000-8000-000000000000"
BOX = f"/v1/sandboxes/sbx_{UUID}"
PREFIXES = {
    "sandbox_id": "sbx_",
    "snapshot_id": "snap_",
    "process_id": "proc_",
    "operation_id": "op_",
}
REFUSAL = "did you mean"


@pytest.fixture(scope="module")
def document(server):
    return server.api.get("/openapi.json")


def resolve(document, node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = document["components"][kind][name]
    return node


def misspell(name):
    return name[0] + name


def misspelt_bodies(document, schema):
    """For each field at any depth, its name and a body that has nothing but its misspelling."""
    schema = resolve(document, schema)
    for name, inner in schema.get("properties", {}).items():
        if len(name) > 2:
            yield name, {misspell(name): 1}
        yield from ((found, {name: body}) for found, body in misspelt_bodies(document, inner))
    if "items" in schema:
        yield from ((found, [body]) for found, body in misspelt_bodies(document, schema["items"]))
    if isinstance(values := schema.get("additionalProperties"), dict):
        yield from ((found, {"any": body}) for found, body in misspelt_bodies(document, values))


def misspelt_requests(document, operation):
    content = operation.get("requestBody", {}).get("content", {})
    for name, body in misspelt_bodies(
        document, content.get("application/json", {}).get("schema", {})
    ):
        yield name, {"json": body}
    for parameter in (resolve(document, each) for each in operation.get("parameters", [])):
        if parameter["in"] == "query" and len(parameter["name"]) > 2:
            yield parameter["name"], {"params": {misspell(parameter["name"]): "1"}}
        if "content" in parameter:
            schema = parameter["content"]["application/json"]["schema"]
            for name, body in misspelt_bodies(document, schema):
                yield name, {"headers": {parameter["name"]: json.dumps(body)}}


@pytest.mark.parametrize(
    ("fields", "given", "meant"),
    [
        ({"max_lifetme": "1h"}, "max_lifetme", "max_lifetime"),
        ({"maxLifetime": "1h"}, "maxLifetime", "max_lifetime"),
        ({"lifetime": "1h"}, "lifetime", "max_lifetime"),
        ({"idle_timeout_seconds": 5}, "idle_timeout_seconds", "idle_timeout"),
        ({"secret": ["KEY"]}, "secret", "secrets"),
        ({"memory_mib": 512}, "memory_mib", "resources.memory_mib"),
        ({"resources": {"memory": 512}}, "resources.memory", "resources.memory_mib"),
        ({"resources": {"disk_gb": 1}}, "resources.disk_gb", "resources.disk_mib"),
        ({"resources": {"cpus": 2}}, "resources.cpus", "resources.vcpu"),
        ({"volume_mounts": [{"muont": "/a"}]}, "volume_mounts[0].muont", "volume_mounts[0].mount"),
    ],
)
def test_a_near_miss_in_a_create_names_both(api, fields, given, meant):
    reply = api.request("POST", "/v1/sandboxes", json={"template": "no-such", **fields})
    assert reply.status_code == 400
    assert re.fullmatch(
        f"{re.escape(given)} .*{REFUSAL} {re.escape(meant)}\\?", reply.json()["message"]
    )
    assert {"key": "field", "value": given} in reply.json()["details"]


def test_each_field_and_parameter_of_each_route_is_guarded(make_server, document):
    """On a server of its own, since a request that got through might shut it down."""
    api, tried = make_server().api, 0
    for pattern, item in sorted(document["paths"].items(), key=lambda pair: "shutdown" in pair[0]):
        path = re.sub(r"{(\w+)}", lambda name: PREFIXES.get(name[1], "") + UUID, pattern)
        for method, operation in item.items():
            for name, options in misspelt_requests(document, operation):
                reply = api.request(method.upper(), path, **options)
                wanted = f"{misspell(name)} .*{REFUSAL} \\S*{name}\\?"
                assert reply.status_code == 400, (method, pattern, options)
                assert re.search(wanted, reply.json()["message"]), (method, pattern, options)
                tried += 1
    assert tried > 300


CONDITION = {"kind": "inactivity", "activity_source": "access"}
LIFECYCLE = {
    "wake": {"on": ["access"]},
    "condition_sets": {"stage": CONDITION},
    "stages": [{"condition_set": "stage", "at": "5m", "action": "pause"}],
}
RULE = {
    "rule_id": "r",
    "destination": {"exact_host": "a.test", "port": 443, "path_prefix": "/v1"},
    "credential_header_bindings": [{"header_name": "X", "credential_reference_id": UUID}],
    "supported_http_methods": ["GET"],
}
POLICY = {
    "version": "v1",
    "egress": {
        "default_action": "deny",
        "allow": [{"ip": "192.0.2.1"}, {"cidr": "192.0.2.0/24"}, {"domain": "a.test"}],
        "deny": [{"wildcard_domain": "*.a.test"}],
    },
    "tls_interception": "on",
    "tls_interception_exemptions": [],
    "network_credential_rules": [RULE],
}
# What SPACE says of a sandbox, which a client may send back as it is.
SANDBOX = (
    "id name state failure_code conditions template template_digest resources metadata expires_at"
    " idle_timeout idle_action created_at updated_at"
)
NESTED = {
    "resources": {"vcpu": 1, "memory_mib": 512, "disk_mib": 512},
    "env": {"nmae": "a", "Name": "b"},
    "metadata": {"templat": "a"},
    "network_policy": POLICY,
    "auto_lifecycle": LIFECYCLE,
    "volume_mounts": [{"volume_id": UUID, "permissions": "read_only", "mount": "/a"}],
}
SETTINGS = {
    "network_policy": {"mode": "set", "policy": POLICY},
    "auto_lifecycle": {"mode": "set", "policy": LIFECYCLE},
}
ENTRIES = {"entries": [{"path": "/a", "data_base64": "", "append": True}]}


@pytest.mark.parametrize(
    ("route", "names", "nested"),
    [
        ("POST /v1/sandboxes", f"runtime {SANDBOX}", NESTED),
        (f"PATCH {BOX}", "metadata resources", SETTINGS),
        (f"POST {BOX}/commands", "command cwd env user timeout stdin", {"pty": {"cols": 1}}),
        (f"POST {BOX}/processes/proc_{UUID}:signal", "signal", {}),
        (f"POST {BOX}/files:list", "path depth user", {}),
        (f"POST {BOX}/files:read", "path length offset user", {}),
        (f"POST {BOX}/files:write", "path data_base64 append parents user", {}),
        (f"POST {BOX}/files:write_batch", "parents user", ENTRIES),
        (f"POST {BOX}/files:mkdir", "path parents user", {}),
        (f"POST {BOX}/files:remove", "path recursive user", {}),
        (f"POST {BOX}/files:rename", "old_path new_path user", {}),
        (f"POST {BOX}:rollback", "snapshot_name auto_restart", {}),
        (f"POST {BOX}:set_timeout", "timeout", {}),
        (f"POST {BOX}:checkpoint", "label snapshot_type retention_tier", {}),
        (f"POST {BOX}/port-sessions", "port protocol", {}),
        (f"POST {BOX}/ports/80/open", "protocol visibility", {}),
        ("POST /v1/volumes", "type size_gib", {}),
        ("POST /v1/credential-references", "provider request_id secret_arn", {}),
    ],
)
def test_no_field_of_spaces_is_taken_for_a_near_miss(api, route, names, nested):
    """The nulls and the made-up id keep each request from having an effect."""
    reply = api.request(*route.split(), json={**dict.fromkeys(names.split()), **nested})
    assert 400 <= reply.status_code < 500
    assert REFUSAL not in reply.text


def test_what_resembles_nothing_is_ignored_within_a_bound(api):
    unknown = dict.fromkeys(["colour", "version", "trace_id", "x", "_", "", "n" * 9000], 1)
    assert api.get("/v1/sandboxes", **unknown, limit=1)["data"] is not None
    stat = f"{BOX}/files:stat"
    assert api.request("POST", stat, json={"path": "/", **unknown}).status_code == 404
    reply = api.request("POST", stat, json={"path": "/", **{f"f{n}": 1 for n in range(1001)}})
    assert (reply.status_code, "1000 unknown" in reply.text) == (400, True)
