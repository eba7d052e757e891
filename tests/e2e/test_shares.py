"""No project can lock out another, or the operator."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import threading
import uuid

import pytest
from harness import Process, wait_until
from harness.calls import Call, bearer, follow_events
from harness.images import busybox_layer
from harness.node import Node
from harness.routes import connect

pytestmark = pytest.mark.direct("it works on the one host")

SILENT_SERVER = (
    "import socket, time; s = socket.create_server(('', 8000), backlog=500); time.sleep(1e6)"
)


def test_a_token_and_a_project_each_get_a_share_of_the_connections(make_server):
    server = make_server(start=False)
    # That gives it 200 connections.
    server.wrapper = ["prlimit", "--nofile=800"]
    server.start()
    for project in "greedy", "other":
        server.berth("project", "set", project)
    reader, reader_id = connect(server, "--read-only", project="greedy")
    colleague, _ = connect(server, project="greedy")

    with contextlib.ExitStack() as stack:

        def stream(api):
            call = follow_events(api, api.token)
            stack.enter_context(call.socket)
            return call

        held = [stream(reader) for _ in range(250)]
        assert {call.status for call in held} == {200, 429} and "share" in held[-1].body
        assert 40 < sum(call.status == 200 for call in held) < 100
        assert stream(colleague).status == 200
        # Nor does a project gain by having many tokens, or a stranger by not reading replies.
        for _ in range(8):
            greedy, _ = connect(server, project="greedy")
            assert 429 in {stream(greedy).status for _ in range(40)}
        for _ in range(250):
            request = b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 100
            stranger = Call(server.api, "GET", "/openapi.json", {})
            stack.enter_context(stranger.socket).sendall(request)
        assert stream(connect(server, project="other")[0]).status == 200
        assert server.ready()
        server.berth("token", "revoke", reader_id, env={"BERTH_PROJECT": "greedy"})
        assert held[0].ends()


def test_a_url_that_the_operator_has_handed_out_gets_only_a_share(make_server):
    server = make_server(start=False)
    server.wrapper = ["prlimit", "--nofile=800"]
    api = server.start().api
    route = f"/v1/sandboxes/{(box := api.create())}"
    api.command(box, ["python3", "-c", SILENT_SERVER], detach=True)
    wait_until(lambda: ":1F40" in api.output(box, "cat /proc/net/tcp"), "the guest's server")
    session = api.post(f"{route}/port-sessions", {"port": 8000, "protocol": "tcp"})
    headers = bearer(session["attach"]["token"]) | {"Connection": "Upgrade", "Upgrade": "tcp"}

    with contextlib.ExitStack() as stack:
        held = []
        while not held or held[-1].status == 101:
            held.append(Call(api, "GET", session["attach"]["url"], headers).read())
            stack.enter_context(held[-1].socket)
        assert held[-1].status == 429 and 40 < len(held) < 100
        api.checked("DELETE", f"{route}/sessions/{session['id']}")
        assert held[0].ends()


def test_the_quota_for_disk_counts_disks_volumes_snapshots_and_templates(make_server, tmp_path):
    server = make_server()
    env = {"BERTH_PROJECT": "small"}

    def used():
        projects = json.loads(server.berth("project", "ls", "--json").stdout)
        return next(each for each in projects if each["name"] == "small")["usage"]["disk_mib"]

    def is_refused(*arguments):
        return "quota of disk_mib" in server.berth(*arguments, env=env, check=False).stderr

    server.berth("project", "set", "small", "--disk", 8192 + 100)
    (tmp_path / "root.tar").write_bytes(busybox_layer())
    server.berth("template", "import", "tiny", tmp_path / "root.tar", env=env)
    assert 0 < (template := used()) < 10
    server.berth("volume", "create", "data", "--size", 64, env=env)
    box = server.berth("create", env=env).stdout.strip()
    assert used() == template + 64 + 8192
    assert is_refused("create") and is_refused("volume", "create", "more", "--size", 64)
    # These all wait in line before any has a size.
    takers = [server.spawn("snapshot", box, env=env) for _ in range(4)]
    assert sorted(taker.wait() for taker in takers) == [0, 125, 125, 125]
    assert used() > 8192 + 100 and is_refused("snapshot", box)
    assert is_refused("template", "import", "more", tmp_path / "root.tar")
    connect(server, project="small")[0].clear()
    server.berth("template", "rm", "tiny", env=env)
    wait_until(lambda: used() == 0, "the room to be free")


def test_a_build_holds_up_no_collection_and_keeps_what_it_uses(make_server, tmp_path):
    server = make_server()
    assets = server.home / "node/assets"
    (tmp_path / "root.tar").write_bytes(busybox_layer())
    server.berth("template", "import", "tiny", tmp_path / "root.tar")
    node = Node(server.home)
    with node.holding("cache.hold", project="default"):
        image = assets / node.call("template.find", project="default", reference="tiny")["image"]
        (litter := assets / ("0" * 64)).write_bytes(b"x")
        server.berth("template", "rm", "tiny")
        server.berth("df", "--collect")
        assert image.exists() and not litter.exists()
    wait_until(lambda: not image.exists(), "the image to go with the build")


@pytest.mark.slow
def test_a_template_that_is_never_ready_holds_up_no_other(make_server, tmp_path):
    server = make_server()
    server.berth("project", "set", "other")
    root = tmp_path / "root.tar"
    root.write_bytes(busybox_layer())
    start = ["--start", "sleep 1000", "--ready"]
    stuck = server.spawn("template", "import", "stuck", root, *start, "false")
    wait_until(lambda: "booting template stuck" in server.log(), "its boot")
    env = {"BERTH_PROJECT": "other"}
    server.berth("template", "import", "quick", root, *start, "true", env=env, timeout=90)
    (litter := server.home / "node/assets" / ("0" * 64)).write_bytes(b"x")
    server.berth("df", "--collect")
    assert stuck.poll() is None and not litter.exists()
    # Its VM would otherwise wait out the check's five minutes.
    server.restart()


def test_a_volumes_replay_holds_up_no_other_volume(make_server):
    server = make_server()
    node = Node(server.home)
    server.berth("volume", "create", "data", "--size", 32)
    server.berth("run", "--volume", "data:/d", "--", "true")
    reader = server.spawn("create", "--volume", "data:/d:ro")

    def helper():
        for lock in server.home.glob("node/pool/*/keeper.lock"):
            with contextlib.suppress(OSError, ValueError):
                return Process.of(int(lock.read_text()))
        return None

    keeper = wait_until(helper, "the helper")
    keeper.kill(signal.SIGSTOP)
    other = str(uuid.uuid4())
    making = threading.Thread(target=lambda: node.call("volume.create", volume=other, size_mib=32))
    making.start()
    making.join(20)
    was_held_up = making.is_alive()
    assert reader.poll() is None
    keeper.kill(signal.SIGCONT)
    making.join()
    node.call("volume.delete", volume=other)
    assert reader.wait() == 0 and not was_held_up


def test_a_volumes_delete_holds_up_no_other_volume(make_server):
    server = make_server()
    doomed = server.berth("volume", "create", "doomed", "--size", 32).stdout.strip()
    # A backup holds this lock while it copies the volume.
    folder = os.open(server.home / "node/volumes" / doomed, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    removal = server.spawn("volume", "rm", "doomed")
    try:
        wait_until(lambda: "deleting" in server.berth("volume", "ls", "--json").stdout)
        server.berth("volume", "create", "other", "--size", 32, timeout=20)
    finally:
        os.close(folder)
    assert removal.wait() == 0


@pytest.mark.slow
def test_a_backup_holds_up_only_the_sandbox_that_it_is_copying(make_server):
    server = make_server()
    api, backup = server.api, server.scratch / "backup"
    slow, deleted, changed = sorted(api.create() for _ in range(3))
    api.output(deleted, "echo then >/dev/shm/mark")
    snapshot = api.snapshot(changed)
    api.act(changed, "suspend")
    # The backup gives it 10 s to answer.
    server.keeper(slow).kill(signal.SIGSTOP)
    saving = server.spawn("backup", backup)
    wait_until((server.home / "node/staged").exists, "the backup to begin")
    watchdog = threading.Timer(8, server.keeper(slow).kill, [signal.SIGCONT])
    watchdog.start()

    api.delete(deleted)
    api.act(changed, "stop")
    api.checked("DELETE", f"/v1/snapshots/{snapshot}")
    later = api.create()
    was_held_up = watchdog.finished.is_set()
    watchdog.cancel()
    server.keeper(slow).kill(signal.SIGCONT)
    assert saving.wait() == 0, saving.stderr.read()
    assert not was_held_up

    restored = make_server(start=False)
    shutil.rmtree(restored.home)
    restored.berth("restore", backup, local=True)
    restored.start()
    states = {box["id"]: box["state"] for box in restored.api.sandboxes()}
    assert states == dict.fromkeys([slow, deleted, changed], "suspended") and later not in states
    assert restored.berth("check").stdout == ""
    restored.api.act(deleted, "wake")
    assert restored.api.output(deleted, "cat /dev/shm/mark") == "then\n"
    assert [each["id"] for each in restored.api.snapshots()] == [snapshot]
