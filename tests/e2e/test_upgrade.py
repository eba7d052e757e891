"""A home that the last release has used, with its agents and keepers still at work."""

import json
from pathlib import Path

import harness.server
import pytest
from harness import VMM, wait_until
from harness.api import collect
from harness.settings import RELEASED
from harness.sites import Handler, Site
from harness.vm import record

pytestmark = [
    pytest.mark.slow,
    pytest.mark.direct("it upgrades the one server"),
    pytest.mark.skipif(not RELEASED, reason="BERTH_TEST_RELEASED names no build of the release"),
    pytest.mark.skipif(VMM != "qemu", reason="the release starts no sandbox on Firecracker"),
]


def test_what_the_release_made_goes_on_and_gains_the_new_guarantees(
    make_server, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server()
        api = server.api
        volume = server.berth("volume", "create", "data", "--size", 64).stdout.strip()
        asleep = server.berth("create", "--volume", "data:/data").stdout.strip()
        running = api.create()
        for box in (asleep, running):
            api.output(box, "echo memory >/dev/shm/mark")
        snapshot = api.snapshot(running)
        api.act(asleep, "suspend")
        token = server.berth("token", "create", "--name", "old").stdout.strip()
        wanted = {"port": 8000, "protocol": "http"}
        session = api.post(f"/v1/sandboxes/{running}/port-sessions", wanted)["attach"]
    server.restart()

    (child,) = api.fork(snapshot)
    api.act(asleep, "wake")
    for box in (asleep, running, child):
        assert api.output(box, "cat /dev/shm/mark") == "memory\n"
    entries = [{"path": f"/{name}", "data_base64": "a2VwdA=="} for name in "ab"]
    api.post(f"/v1/sandboxes/{running}/files:write_batch", {"entries": entries})
    assert api.output(running, "cat /a /b") == "keptkept"

    # That agent would follow a link out of the volume.
    plain = volume.replace("-", "")
    headers = {"Authorization": f"Bearer {api.get(f'/volumes/{plain}')['token']}"}
    listing = f"/volumecontent/{plain}/dir?path=/"
    assert "stop and start" in api.request("GET", listing, headers=headers).text

    # Nobody knows which token made that session.
    def through_session():
        return api.request("GET", session["url"], headers={"X-Berth-Token": session["token"]})

    assert through_session().status_code == 502
    server.berth("ls", env={"BERTH_TOKEN": token})
    server.berth("token", "revoke", "old")
    assert through_session().status_code == 401

    (tmp_path / "a").write_text("kept")
    server.berth("cp", "-", f"{asleep}:/data/a", input="kept")
    server.berth("cp", f"{tmp_path}/.", f"{child}:/data")
    for box in (asleep, child):
        api.act(box, "kill")
        api.act(box, "start")
        assert api.output(box, "cat /data/a") == "kept"
    assert api.request("GET", listing, headers=headers).json()[0]["name"] == "a"
    assert server.berth("check").stdout == ""


def test_a_sandbox_that_the_release_left_running_runs_on_under_either_keeper(
    make_server, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server()
        api = server.api
        box = api.create()
        command = api.command(box, 'while read -r line; do echo "got $line"; done', stdin=True)
        with api.attach(command) as attachment:
            attachment.write(b"release\n")
            attachment.read_until(b"got release\n")
    old_keeper, vmm = server.keeper(box), record(server.folder(box), "process")["pid"]

    def is_of_the_release(keeper):
        return Path(f"/proc/{keeper.pid}/exe").resolve().is_relative_to(Path(RELEASED).resolve())

    def say(word):
        with api.attach(command) as attachment:
            attachment.write(word + b"\n")
            attachment.read_until(b"got " + word + b"\n")

    server.restart()
    say(b"old keeper")
    assert server.keeper(box) == old_keeper and is_of_the_release(old_keeper)
    assert api.get(f"/v1/sandboxes/{box}/stats")
    (child,) = api.fork(box)
    assert api.output(child, "echo forked") == "forked\n"

    old_keeper.kill()
    new_keeper = wait_until(lambda: server.keeper(box) != old_keeper and server.keeper(box))
    say(b"new keeper")
    assert not is_of_the_release(new_keeper)
    assert record(server.folder(box), "process")["pid"] == vmm

    api.act(box, "suspend")
    api.act(box, "wake")
    with api.attach(command) as attachment:
        attachment.send("close_stdin")
        outcome = collect(attachment)
    assert (outcome.exit_code, outcome.text) == (0, "got release\ngot old keeper\ngot new keeper\n")


def assert_keeps(new, old, place):
    """A later release may show more members, and no other difference."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{place}.{key}"
            assert_keeps(new[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        for index, pair in enumerate(zip(new, old, strict=True)):
            assert_keeps(*pair, f"{place}[{index}]")
    elif place.startswith("sandboxes") and place.endswith(".updated_at"):
        # Every start of a node, in the release too, reports its sandboxes anew.
        assert new >= old, place
    else:
        assert new == old, place


def test_a_home_of_the_release_opens_whole(make_server, monkeypatch, tmp_path):
    def build():
        done = server.berth("template", "build", "--json", "built", tmp_path)
        return json.loads(done.stdout)["content_hash"]

    (tmp_path / "Dockerfile").write_text(
        "FROM base\nENV FROM_IMAGE=yes\nWORKDIR /app\nRUN cat /proc/sys/kernel/random/uuid >made\n"
    )
    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server()
        api = server.api
        digest = build()
        server.berth("project", "set", "other")
        server.berth("token", "create", "--name", "kept")
        server.berth("secret", "set", "KEY", "--host", "api.test", input="a-value-that-is-long")
        server.berth("volume", "create", "data", "--size", 64)
        options = ["--volume", "data:/data", "--secret", "KEY", "--allow", "example.test"]
        with_volume = server.berth("create", "--name", "full", *options).stdout.strip()
        built = api.create(
            template="built",
            env={"OWN": "caf\u00e9"},
            metadata={"owner": "someone"},
            idle_timeout="7200s",
            max_lifetime="86400s",
        )
        api.output(with_volume, "echo volume >/data/mark; echo memory >/dev/shm/mark")
        made = api.output(built, "cat made")
        snapshot = api.snapshot(built)
        (stopped,) = api.fork(snapshot)
        api.act(stopped, "stop")
        for box in with_volume, built:
            api.act(box, "suspend")
        paths = ["sandboxes", "snapshots", "volumes", "templates", "secrets", "projects", "tree"]
        paths += [f"sandboxes/{box}/processes" for box in (with_volume, built, stopped)]
        paths += [f"sandboxes/{with_volume}/network-policy"]
        before = {path: api.get(f"/v1/{path}") for path in paths}
        server.shutdown()
    server.start()

    for path, shown in before.items():
        assert_keeps(api.get(f"/v1/{path}"), shown, path)
    assert "kept" in server.berth("token", "ls").stdout
    api.post("/v1/storage:collect")
    assert server.berth("check").stdout == ""

    api.act(with_volume, "wake")
    assert api.output(with_volume, "cat /data/mark /dev/shm/mark") == "volume\nmemory\n"
    api.act(built, "wake")
    api.act(stopped, "start")
    for box in built, stopped, *api.fork(snapshot):
        assert api.output(box, "cat made; echo $FROM_IMAGE $OWN") == f"{made}yes caf\u00e9\n"
    assert api.output(api.create(template=f"built@{digest}"), "cat made") == made


class Recorder(Handler):
    def do_GET(self):
        self.server.seen.append(f"{self.path} {self.headers}")
        self.reply()


def test_a_stored_secret_goes_only_where_credentials_go_and_the_log_still_reads(
    make_server, monkeypatch
):
    value = "the-real-value"

    def reaches_the_host(path, options):
        server.api.output(box, f"curl -s {options} http://api.test/{path}")
        return any(value in request for request in site.seen if request.startswith(f"/{path}"))

    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server("--resolve=api.test=127.0.0.1", isolated=True)
        site = server.namespace.serve(Site, ("127.0.0.1", 80), Recorder)
        server.berth("secret", "set", "KEY", "--host", "api.test", "--plain-http", input=value)
        box = server.berth("create", "--secret", "KEY").stdout.strip()
        assert reaches_the_host("released", '-A "$KEY"')
    server.restart()

    for gateway in "old", "new":
        assert not reaches_the_host(f"{gateway}-agent", '-A "$KEY"')
        assert not reaches_the_host(f"{gateway}-query", '-G -d "q=$KEY"')
        assert reaches_the_host(f"{gateway}-bearer", '-H "Authorization: Bearer $KEY"')
        server.api.act(box, "suspend")
        server.api.act(box, "wake")
    log = server.berth("net", "log", box).stdout
    assert "/released" in log and "/new-bearer" in log and "gap" not in log
