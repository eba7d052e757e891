"""What berth has acknowledged is kept, and a full or failed disk is survived or shown."""

import base64
import os
from pathlib import Path

import pytest
from harness import wait_until
from harness.disk import EXT4_IOC_SHUTDOWN
from harness.images import layer, member
from harness.node import Node, NodeError
from harness.vm import record

WRITER = "until [ -e /dev/shm/go ]; do sleep 0.1; done; head -c 20M /dev/urandom >/new && sync /new"


def reason(api, box):
    return api.sandbox(box)["state_reason"]


def test_each_acknowledged_change_outlives_its_vm(tidy, tmp_path):
    """A later sync would cover an earlier change, so each has a sandbox and a kill of its own."""
    api = tidy.api
    (tmp_path / "a").write_text("kept")
    kept = base64.b64encode(b"kept").decode()

    def call(box, name, **body):
        api.post(f"/v1/sandboxes/{box}/files:{name}", body)

    def through_envd(box):
        plain = box[4:].replace("-", "")
        token = api.get(f"/sandboxes/{plain}")["envdAccessToken"]
        headers = {"E2b-Sandbox-Id": plain, "X-Access-Token": token}
        parts = [("file", (f"/d/{name}", "kept")) for name in "ba"]
        api.checked("POST", "/files", params={"username": "root"}, headers=headers, files=parts)

    entries = [{"path": f"/d/{name}", "data_base64": kept} for name in "ba"]
    changes = [
        (lambda box: tidy.berth("cp", "-", f"{box}:/d/a", input="kept"), "kept"),
        (lambda box: tidy.berth("cp", f"{tmp_path}/.", f"{box}:/d"), "kept"),
        (lambda box: call(box, "write", path="/d/a", data_base64=kept, append=True), "oldkept"),
        (lambda box: call(box, "write_batch", entries=entries), "kept"),
        (through_envd, "kept"),
        (lambda box: call(box, "rename", old_path="/d/a", new_path="/d/b"), "none"),
        (lambda box: call(box, "remove", path="/d", recursive=True), "none"),
    ]
    box, wrong = api.create(), {}
    api.output(box, "mkdir /d; printf old >/d/a")
    snapshot = api.snapshot(box)
    for number, (change, expected) in enumerate(changes):
        api.act(box, "rollback", snapshot_name=snapshot)
        change(box)
        api.act(box, "kill")
        # A helper reads the disk as a boot would find it, and much sooner.
        if (found := read_from_disk(tidy, box, "/d/a")) != expected:
            wrong[number] = found
    assert not wrong


def read_from_disk(server, box, path):
    (home,) = {folder.parents[2] for folder in server.find(f"node/sandboxes/{box[4:]}")}
    arguments = {"sandbox": box[4:], "from_disk": True, "path": path, "user": "root"}
    try:
        return b"".join(Node(home).frames("file.read", **arguments)).decode()
    except NodeError as error:
        assert "No such file" in str(error)
        return "none"


def test_a_file_that_its_writer_does_not_own_is_replaced_whole(api, sandbox):
    api.output(sandbox, "echo old >/shared; chmod 4666 /shared; ln /shared /before")
    query = {"path": "/shared", "user": "user"}
    api.checked("PUT", f"/v1/sandboxes/{sandbox}/files/content", params=query, data="new\n")
    shown = api.output(sandbox, "cat /shared /before; stat -c '%a %U' /shared")
    assert shown.split() == ["new", "old", "666", "root"]

    # The link in /proc leads to the user's file, but its text names one of root's.
    api.output(sandbox, "mkdir /d; install -o user /dev/null /d/a; echo old >'/d/a (deleted)'")
    holder = "exec 3</d/a; sleep 1000 >/dev/null 2>&1 & echo $!"
    query["path"] = f"/proc/{api.output(sandbox, holder, user='user').strip()}/fd/3"
    api.output(sandbox, "rm /d/a")
    api.request("PUT", f"/v1/sandboxes/{sandbox}/files/content", params=query, data="new\n")
    assert api.output(sandbox, "cat /d/*") == "old\n"


def test_a_failed_filesystem_shows_in_the_state_until_a_restart(api, sandbox):
    shut_down = (
        "import fcntl, os; disk = os.open('/var/lib/docker', 0);"
        f"fcntl.ioctl(disk, {EXT4_IOC_SHUTDOWN}, bytes([2, 0, 0, 0]))"
    )
    api.output(sandbox, ["python3", "-c", shut_down])
    wait_until(lambda: reason(api, sandbox) == "filesystem_failed", "the reason", 20)
    assert "stop and start" in api.sandbox(sandbox)["state_message"]
    archive = layer(member("a", b"lost"))
    refused = api.request("PUT", f"/v1/sandboxes/{sandbox}/files/archive?path=/tmp", data=archive)
    assert refused.status_code in (400, 403)

    api.act(sandbox, "suspend")
    api.act(sandbox, "wake")
    wait_until(lambda: reason(api, sandbox) == "filesystem_failed", "the reason again", 20)
    api.act(sandbox, "stop")
    api.act(sandbox, "start")
    api.output(sandbox, "touch /works; sync /works")
    assert reason(api, sandbox) is None


@pytest.mark.direct("it fills the one home's disk")
def test_a_guest_waits_for_room_on_a_full_host_disk(make_server):
    server = make_server(disk=("ext4", 2048))
    api = server.api
    box = api.create()
    writer = api.command(box, f"{WRITER} && echo written >/dev/shm/said", detach=True)
    api.output(box, "(sleep 2; touch /dev/shm/go) >/dev/null 2>&1 &")
    vmm = record(server.folder(box), "process")["pid"]
    server.disk.fill()

    wait_until(lambda: reason(api, box) == "host_disk_full", "the guest to wait", 30)
    assert api.sandbox(box)["state"] == "running"
    refused = api.request("POST", f"/v1/sandboxes/{box}/files:stat", json={"path": "/"})
    assert refused.status_code == 503 and "disk is full" in refused.text
    # Its next keeper cannot start before there is room either.
    server.keeper(box).kill()
    wait_until(lambda: not server.keeper(box), "the keeper to end")
    wait_until(lambda: "State:\tT" in Path(f"/proc/{vmm}/status").read_text(), "the VMM to stop", 9)

    server.disk.make_room()
    wait_until(lambda: reason(api, box) is None, "the guest to go on")
    assert server.berth("logs", "-f", box, writer["process_id"]).stdout == ""
    shown = api.output(box, "cat /dev/shm/said; touch /more && sync && wc -c </new")
    assert shown.split() == ["written", str(20 << 20)]
    assert record(server.folder(box), "process")["pid"] == vmm
    assert "disk is full" in server.berth("events", "--since", "1h", box).stdout


@pytest.mark.direct("it fills the one home's disk")
def test_a_guest_that_fills_the_hosts_disk_is_frozen_before_it_is_gone(make_server):
    """The server is away meanwhile, since the keeper must see to this alone."""
    server = make_server(disk=("ext4", 2048), config={"disk-reserve": 256})
    api = server.api
    box = api.create()
    script = "sleep 1; for n in $(seq 10); do head -c 8M /dev/zero >/f$n; sync /f$n || exit; done"
    writer = api.command(box, f"{script}; echo done", detach=True)
    server.disk.fill(leaving=160 << 20)
    server.kill()
    log = server.folder(box) / "keeper.log"
    wait_until(lambda: "frozen" in log.read_text(), "the keeper to freeze the guest")
    free = os.statvfs(server.home)
    assert free.f_bavail * free.f_frsize > 64 << 20

    server.start()
    wait_until(lambda: reason(api, box) == "host_disk_full", "the reason")
    stopped = server.berth("stop", box, check=False)
    assert stopped.returncode == 125 and "--kill" in stopped.stderr

    def last_at_work():
        return Node(server.home).call("sandbox.stats", sandbox=box[4:])["last_guest_activity_ms"]

    # An idle policy goes by this. The first sample always counts as work.
    for _ in range(2):
        earlier = last_at_work()
        wait_until(lambda: last_at_work() > earlier, "it to count as busy", 5)  # noqa: B023

    server.flags = ["--disk-reserve", "32"]
    server.restart()
    assert server.berth("logs", "-f", box, writer["process_id"]).stdout == "done\n"


@pytest.mark.slow
@pytest.mark.direct("it fills the one home's disk")
def test_a_snapshot_that_fills_the_hosts_disk_harms_no_writer(make_server):
    server = make_server(disk=("ext4", 2048))
    api = server.api
    box = api.create()
    api.output(box, "yes | head -c 100M >/dev/shm/ballast")
    script = "until [ -e /dev/shm/stop ]; do head -c 64K /dev/urandom >>/f && sync /f || exit; done"
    writer = api.command(box, f"{script}; echo done", detach=True)
    server.disk.fill(leaving=120 << 20)
    assert server.berth("snapshot", box, check=False).returncode == 125
    assert not (server.folder(box) / "draft").exists()
    server.disk.make_room()
    wait_until(lambda: reason(api, box) is None, "the guest to go on")
    api.output(box, "touch /dev/shm/stop")
    assert server.berth("logs", "-f", box, writer["process_id"]).stdout == "done\n"
