"""Credentials go where they are bound, nowhere else, and never into a guest."""

import base64
import hashlib
import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import wait_until
from harness.sites import Site
from harness.stage import LIAR_PORT, Echo, fresh_stage, make_world

WITH_KEY = 'curl -sS -H "Authorization: Bearer $KEY"'


@pytest.fixture(scope="module")
def world(make_module_server, tmp_path_factory):
    return make_world(make_module_server, tmp_path_factory)


@pytest.fixture
def stage(world):
    yield from fresh_stage(world)


def test_headers_basic_auth_and_queries_get_the_value(stage):
    value = stage.secret("--host", "api.test", "--query", "key")
    stage.create("--secret", "KEY")
    assert (
        stage.output("echo $KEY").strip() == stage.api.get("/v1/secrets")["data"][0]["placeholder"]
    )
    assert (
        stage.output(
            f'{WITH_KEY} "https://api.test/a?key=$KEY" --next -su "me:$KEY" https://api.test/b'
        )
        == "welcome" * 2
    )
    first, second = stage.seen
    assert (first.line, first.headers["Authorization"]) == (
        f"GET /a?key={value} HTTP/1.1",
        f"Bearer {value}",
    )
    assert base64.b64decode(second.headers["Authorization"].split()[1]).decode() == f"me:{value}"
    assert (
        stage.await_entry(kind="request", path="/a").items()
        >= {"secrets": ["KEY"], "status": 200, "received": 7, "rule": "secret KEY"}.items()
    )


def test_a_placeholder_elsewhere_is_left_and_the_log_names_the_flag(stage):
    value = stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    placeholder, recalled = stage.output(
        'echo $KEY; curl -sS -A "$KEY" https://api.test/remember;'
        "for range in 0-5 6-99; do curl -sS -r $range https://api.test/recall; done;"
        f'{WITH_KEY} -o /dev/null "https://api.test/search?q=$KEY"'
    ).split()
    assert recalled == placeholder
    assert stage.seen[-1].line == f"GET /search?q={placeholder} HTTP/1.1"
    assert stage.arrived().count(value) == 1
    assert "secrets" not in stage.await_entry(path="/remember", verdict="allowed")
    assert stage.await_entry(path="/search")["secrets"] == ["KEY"]

    log = stage.berth("net", "log", stage.id).stdout
    flags = " ".join(re.findall("`berth secret set KEY (.*?)`", log))
    assert flags == "--header User-Agent --query q"
    value = stage.secret(*flags.split())
    stage.output('curl -sS -A "$KEY" "https://api.test/search?q=$KEY"')
    last = stage.seen[-1]
    assert (last.line, last.headers["User-Agent"]) == (f"GET /search?q={value} HTTP/1.1", value)
    assert stage.api.get("/v1/secrets")["data"][0]["query_parameters"] == ["q"]


def test_the_hint_for_a_sandboxes_own_secret_changes_that_one(stage):
    stage.create()
    own = ["KEY", "--sandbox", stage.id[-12:]]
    stage.berth("secret", "set", *own, "--host", "api.test", input="own-0123456789")
    stage.output('curl -sS -A "$KEY" https://api.test/own')
    hint = stage.await_entry(path="/own")["hint"]
    assert f"`berth secret set {' '.join(own)} --header User-Agent`" in hint


def test_a_request_that_breaks_after_its_head_was_sent_is_no_refusal(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    script = r"""
import socket, ssl, time
plain = socket.create_connection(("api.test", 443))
peer = ssl.create_default_context().wrap_socket(plain, server_hostname="api.test")
peer.send(b"POST /half HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n")
time.sleep(1)
peer.send(b"zz\r\n")
print(peer.recv(12).decode())"""
    assert stage.output(["python3", "-c", script]) == "HTTP/1.1 400\n"
    assert stage.await_entry(path="/half")["verdict"] == "failed"


def test_a_run_that_fails_names_the_flag_before_its_log_goes(stage):
    stage.secret("--host", "api.test")
    script = "for n in 1 2; do curl -s https://api.test/?key=$KEY; done; false"
    failed = stage.berth("run", "--secret", "KEY", "sh", "-c", script, check=False)
    assert failed.stderr.count("berth secret set KEY --query key") == 1


@pytest.mark.direct("a VM outlives its keeper only there")
def test_an_open_request_is_logged_when_its_gateway_or_its_keeper_dies(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")

    def cut_requests():
        return [(e["path"], e["secrets"]) for e in stage.log() if e["kind"] == "request"]

    for count, victim in enumerate(("gateway", "keeper"), 1):
        command = stage.api.command(stage.id, f"{WITH_KEY} -N https://api.test/events")
        with stage.api.attach(command) as stream:
            stream.read_until(b"data: first")
            keeper = stage.server.keeper(stage.id)
            next(p for p in (keeper, *keeper.children()) if victim in p.name).kill()
        wait_until(lambda count=count: len(cut_requests()) == count, "the entry", 20)
    stage.api.act(stage.id, "suspend")
    stage.api.act(stage.id, "wake")
    assert cut_requests() == [("/events", ["KEY"])] * 2


def test_strict_python_trusts_the_gateway_also_without_the_environment(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    script = (
        "import ssl, socket; context = ssl.create_default_context();"
        "context.verify_flags |= ssl.VERIFY_X509_STRICT;"
        "plain = socket.create_connection(('api.test', 443));"
        "peer = context.wrap_socket(plain, server_hostname='api.test');"
        "print(peer.getpeercert()['issuer'])"
    )
    assert "berth CA" in stage.output(["env", "-i", "/usr/bin/python3", "-c", script])
    assert stage.output("grep -rl 'PRIVATE KEY' /etc/ssl /usr/local/share || true") == ""


def test_tls_stays_closed_where_no_rule_needs_it(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY", "--allow", "other.test")
    issuer = "curl -sk -o /dev/null -w '%{certs}' https://"
    assert "berth CA" in stage.output(f"{issuer}api.test")
    assert re.search("Issuer: ?CN ?= ?authority", stage.output(f"{issuer}other.test"))


def test_an_echo_is_masked(stage):
    value = stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    output = stage.output(
        f"{WITH_KEY} -i --compressed https://api.test/echo/plain https://api.test/echo/gzip https://api.test/echo/pieces"
    )
    assert output.count(f"<Bearer {'*' * len(value)}>") == 4
    assert value not in output
    assert stage.await_entry(path="/echo/pieces")["masked"]


def test_bodies_pass_unaltered(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    hashes = stage.output(
        "cd /tmp; (echo $KEY; head -c 20M /dev/urandom) >big; echo $KEY | gzip >small;"
        f"{WITH_KEY} -X POST -T - https://api.test/ <big >&2;"
        f"{WITH_KEY} -H 'Content-Encoding: gzip' --data-binary @small https://api.test/ >&2;"
        "md5sum big small"
    ).split()[::2]
    assert [hashlib.md5(request.body).hexdigest() for request in stage.seen] == hashes
    assert stage.seen[0].headers["Transfer-Encoding"] == "chunked"


def test_nothing_carries_a_secret_elsewhere(stage):
    value = stage.secret(
        "--host",
        "api.test",
        "--host",
        f"liar.test:{LIAR_PORT}",
        "--path",
        "/v1",
        "--path",
        "/to",
        "--method",
        "GET",
    )
    stage.create("--secret", "KEY", "--allow", "*")
    attempts = [
        "-k --location-trusted https://api.test/to/other.test",
        "-k https://other.test/v1",
        "http://api.test/v1",
        "-H 'Host: other.test' https://api.test/v1",
        "-k -H 'Host: api.test' https://other.test/v1",
        "-k --connect-to ::other.test: https://api.test/v1",
        "-k --connect-to ::api.test: https://other.test/v1",
        "--request-target https://other.test/v1 https://api.test/",
        f"https://liar.test:{LIAR_PORT}/v1",
        "-X DELETE https://api.test/v1",
        "-H 'X-HTTP-Method-Override: DELETE' https://api.test/v2",
        *(
            f"--path-as-is 'https://api.test{path}'"
            for path in [
                "/v1/../admin",
                "/v1/%2e%2e/admin",
                "/v1%2f..%2fadmin",
                "/v1x",
                "//v1/..;/admin",
                "/v1/..\\admin",
                "/V1",
            ]
        ),
    ]
    stage.output(
        ";".join(f"{WITH_KEY} -m 20 {attempt} >/dev/null" for attempt in attempts) + "; true"
    )
    carriers = [r for r in stage.seen if value in str(r.headers)]
    assert [(r.line, r.headers["Host"]) for r in carriers] == [
        ("GET /to/other.test HTTP/1.1", "api.test")
    ]
    assert any(r.headers["Host"] == "other.test" for r in stage.seen)
    assert "certificate" in stage.await_entry(kind="request", host="liar.test")["why"]


def test_a_malformed_request_goes_nowhere(stage):
    stage.secret("--host", "api.test", "--plain-http")
    stage.create("--secret", "KEY")
    faults = [
        "Host: other.test",
        "Content-Length: 1\\r\\nTransfer-Encoding: chunked",
        "Content-Length: 0\\r\\nContent-Length: 1",
        "Transfer-Encoding: gzip, chunked",
        "Host : other.test",
        "X: a\\rHost: other.test",
    ]
    script = r"""
    for field; do
        exec 3<>/dev/tcp/api.test/80
        printf 'POST / HTTP/1.1\r\nHost: api.test\r\nApi-Key: %s\r\n%b\r\n\r\n' "$KEY" "$field" >&3
        read -r _ status _ <&3; echo "$status"
    done"""
    command = ["bash", "-c", f"trap '' PIPE; {script}", "send", *faults, "X: fine"]
    *refused, control = stage.output(command).split()
    assert (len(refused), control) == (len(faults), "200")
    assert set(refused) <= {"400", "403"}
    assert [request.headers["X"] for request in stage.seen] == ["fine"]


def test_plain_http_takes_the_owners_choice(stage):
    value = stage.secret("--host", "api.test", "--plain-http")
    stage.create("--secret", "KEY")
    assert stage.output(f"{WITH_KEY} http://api.test/") == "welcome"
    assert value in stage.arrived()


def test_rotation_and_revocation_reach_running_and_suspended_sandboxes(stage):
    stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    value = stage.secret()
    assert stage.status(f"{WITH_KEY} https://api.test/") == "200"
    stage.api.act(stage.id, "suspend")
    newer = stage.secret()
    stage.api.act(stage.id, "wake")
    assert stage.status(f"{WITH_KEY} https://api.test/") == "200"
    assert [r.headers["Authorization"] for r in stage.seen] == [
        f"Bearer {value}",
        f"Bearer {newer}",
    ]

    snapshot = stage.api.snapshot(stage.id)
    with stage.api.attach(
        stage.api.command(stage.id, f"{WITH_KEY} -N https://api.test/events; echo cut $?")
    ) as stream:
        stream.read_until(b"data: first")
        stage.berth("secret", "rm", "KEY")
        stream.read_until(b"cut 56")
    stage.berth("rollback", stage.id, snapshot)
    assert stage.status("curl -s https://api.test/") == "403"
    assert len(stage.seen) == 3


def test_a_secret_expires(stage):
    value = stage.secret("--host", "api.test", "--expires", "0.1s")
    stage.create("--secret", "KEY", "--allow", "api.test")
    assert "expired" in stage.output(f"{WITH_KEY} https://api.test/")
    assert value not in stage.arrived()


def test_forks_inherit_a_projects_secret_but_not_a_sandboxes(stage):
    shared = stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    own = stage.secret("--host", "api.test", "--header", "X-Own", "--sandbox", stage.id, name="OWN")
    placeholder = stage.output("echo $OWN").strip()
    request = f"{WITH_KEY} -H 'X-Own: {placeholder}' https://api.test/"
    parent = stage.id
    assert stage.status(request) == "200"
    (stage.id,) = stage.api.fork(parent)
    assert stage.status(request) == "200"
    assert [(r.headers["Authorization"][7:], r.headers["X-Own"]) for r in stage.seen] == [
        (shared, own),
        (shared, placeholder),
    ]
    (stage.id,) = stage.api.fork(parent, network_closed=True)
    assert stage.status(request) == "403"


def holders(needle, paths):
    found = subprocess.run(
        [
            "grep",
            "-rlsaF",
            "--devices=skip",
            "--exclude-dir=assets",
            "--exclude-dir=bases",
            "-f",
            "-",
            *paths,
        ],
        input=needle,
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
    )
    return {Path(line).name for line in found.stdout.split()}


@pytest.mark.direct("it reads SQLite's file")
def test_the_value_is_nowhere_to_be_found(stage):
    value, planted = stage.secret("--host", "api.test"), f"planted-{uuid.uuid4().hex}"
    stage.create("--secret", "KEY", "--disk", "64", "--memory", "256", "-e", f"CONTROL={planted}")
    stage.output(
        f"{WITH_KEY} https://api.test/echo/plain https://api.test/$CONTROL | tee /root/out;"
        "env | tee -a /root/out; sync"
    )
    assert value in stage.arrived()
    stage.await_entry(path=f"/{planted}")
    processes = [Path(f"/proc/{process.pid}") for process in stage.server.processes()]
    assert not holders(
        value, [folder / name for folder in processes for name in ("cmdline", "environ")]
    )
    snapshot = stage.api.snapshot(stage.id)
    stage.api.act(stage.id, "suspend")
    home = stage.server.home
    places = [
        *(p for p in home.iterdir() if p.name != "node"),
        stage.server.folder(stage.id),
        home / "node/snapshots" / snapshot.split("_")[1],
    ]
    control = holders(planted, places)
    assert control >= {"memory", "disk", "sandbox.json", "1"}
    assert any(name.startswith("berth.db") for name in control)
    assert not holders(value, places)
    assert value not in stage.server.log() + stage.berth("secret", "ls", "--json").stdout


def test_a_credential_rule_sets_its_header(stage):
    value = stage.secret("--host", "api.test")
    body = {
        "provider": "aws_secrets_manager",
        "request_id": str(uuid.uuid4()),
        "secret_arn": "arn:aws:secretsmanager:r:1:secret:KEY",
    }
    reference = stage.api.post("/v1/credential-references", body)
    assert stage.api.post("/v1/credential-references", body) == reference
    rule = {
        "rule_id": "r",
        "destination": {"exact_host": "api.test", "path_prefix": "/v1"},
        "supported_http_methods": ["GET"],
        "credential_header_bindings": [{"header_name": "X-Key", **reference}],
    }
    stage.id = stage.api.create(
        network_policy={
            "version": "v1",
            "egress": {"default_action": "deny", "allow": [{"domain": "api.test"}]},
            "tls_interception": "on",
            "network_credential_rules": [rule],
        }
    )
    newer = stage.secret()
    assert (
        stage.output(
            "echo $KEY; curl -s -H 'X-Key: mine' https://api.test/v1/a https://api.test/v2"
        )
        == "\n" + "welcome" * 2
    )
    assert [r.headers.get_all("X-Key") for r in stage.seen] == [[newer], ["mine"]]
    assert value != newer
    path = f"/v1/credential-references/{reference['credential_reference_id']}"
    assert stage.api.request("DELETE", path).status_code == 412
    stage.api.delete(stage.id)
    assert stage.api.request("DELETE", path).status_code == 204


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"value": "hunter2-hunter2"}, "hosts"),
        ({"value": "hunter2-hunter2", "hosts": ["*"]}, "hosts"),
        ({"value": "hunter2\nhunter2", "hosts": ["a.test"]}, "value"),
        ({"value": "hunter2-hunter2", "hosts": ["a.test"], "method": ["GET"]}, "method"),
        ({"value": "hunter2-hunter2", "hosts": ["a.test"], "paths": ["/a/../b"]}, "paths"),
        ({"value": "hunter2-hunter2", "hosts": ["a.test"], "query_parameters": ["a&"]}, "query_"),
    ],
)
def test_a_bad_secret_is_refused_by_its_field(stage, body, field):
    reply = stage.api.request("PUT", "/v1/secrets/KEY", json=body)
    assert (reply.status_code, field in reply.text, "hunter2" in reply.text) == (400, True, False)
    assert "berth secret set" in stage.berth("create", "--secret", "KEY", check=False).stderr


def test_a_value_is_taken_as_an_editor_saves_it(stage):
    stage.berth(
        "secret", "set", "KEY", "--host", "API.test", input=b"\xef\xbb\xbfsaved-value\r\n\r\n"
    )
    stage.create("--secret", "KEY")
    stage.output(f"{WITH_KEY} https://api.test/")
    assert stage.seen[0].headers["Authorization"] == "Bearer saved-value"


def test_an_exempt_host_is_not_opened_and_gets_no_secret(stage):
    value = stage.secret("--host", "api.test")
    policy = {
        "egress": {"default_action": "allow"},
        "tls_interception_exemptions": [{"domain": "api.test"}],
    }
    stage.id = stage.api.create(secrets=["KEY"], network_policy=policy)
    assert stage.output(f"{WITH_KEY} -k https://api.test/") == "welcome"
    assert "berth-secret-" in stage.arrived()
    assert value not in stage.arrived()


def test_revoking_a_sandboxes_secret_cuts_though_the_projects_remains(stage):
    shared = stage.secret("--host", "api.test")
    stage.create("--secret", "KEY")
    own = stage.secret("--host", "api.test", "--sandbox", stage.id)
    command = stage.api.command(stage.id, f"{WITH_KEY} -N https://api.test/events; echo cut $?")
    with stage.api.attach(command) as stream:
        stream.read_until(b"data: first")
        stage.berth("secret", "rm", "--sandbox", stage.id, "KEY")
        stream.read_until(b"cut 56")
    stage.output(f"{WITH_KEY} https://api.test/")
    assert [r.headers["Authorization"][7:] for r in stage.seen] == [own, shared]


def test_a_revocation_on_a_full_disk_holds_over_a_restart(make_server):
    server = make_server("--resolve=api.test=127.0.0.1", isolated=True, disk=("ext4", 3072))
    server.namespace.serve(Site, ("127.0.0.1", 80), Echo)
    server.berth("secret", "set", "KEY", "--host=api.test", "--plain-http", input="a-real-value")
    box = server.berth("create", "--secret", "KEY").stdout.strip()
    status = "curl -s -o /dev/null -w '%{http_code}' http://api.test/"
    assert server.api.output(box, status) == "200"

    filler = server.home / "filler"
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=1M"], capture_output=True)
    revocation = server.spawn("secret", "rm", "KEY")
    wait_until(lambda: "is held up" in server.log() or revocation.poll() is not None)
    filler.unlink()
    assert revocation.wait(90) == 0
    server.restart()
    assert server.api.output(box, status) == "403"
