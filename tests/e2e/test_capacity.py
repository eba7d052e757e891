"""Waiting for room, and a host whose memory runs short."""

import collections
import json
import time

import pytest
from harness import cgroup, wait_until

pytestmark = pytest.mark.direct("it limits the one host's memory")


@pytest.fixture
def limited(make_server):
    """Makes a server that the kernel allows so many MiB."""
    if not cgroup.parent():
        pytest.skip(f"limiting a server's memory: {cgroup.WHY_NOT}")

    def make(mib, **config):
        server = make_server(config=config, start=False)
        server.cgroup.limit_memory(mib)
        return server.start()

    return make


def standing(server, sandbox):
    found = server.api.sandbox(sandbox)
    return found["state"], found["state_reason"]


def ask(server, **fields):
    return server.api.post("/v1/sandboxes", {"template": "base", **fields})


def test_creates_wait_in_line_across_a_restart(make_server):
    server = make_server(config={"max-sandboxes": 1})
    api = server.api
    holder = api.create()
    line = []
    for _ in range(3):
        line.append(ask(server, wait_for_room="5m"))
        box = line[-1]["sandbox_id"]
        wait_until(lambda box=box: standing(server, box) == ("creating", "waiting_for_room"))
    first, leaver, last = line

    impatient = api.wait(ask(server, wait_for_room="1s"))
    assert impatient["terminal_error_code"] == "capacity_unavailable"
    too_large = {"template": "base", "resources": {"memory_mib": 65536}, "wait_for_room": "2d"}
    assert "at most 1d" in api.request("POST", "/v1/sandboxes", json=too_large).text
    api.delete(leaver["sandbox_id"])
    assert api.wait(leaver)["state"] == "canceled"

    server.restart()
    api.delete(holder)
    assert api.wait(first)["state"] == "succeeded"
    assert standing(server, first["sandbox_id"]) == ("running", None)
    assert standing(server, last["sandbox_id"]) == ("creating", "waiting_for_room")
    api.act(first["sandbox_id"], "suspend")
    assert api.wait(last)["state"] == "succeeded"

    waking = server.spawn("wake", "--wait", "5m", first["sandbox_id"])
    wait_until(lambda: standing(server, first["sandbox_id"])[0] == "restoring")
    api.delete(last["sandbox_id"])
    assert waking.wait(60) == 0


def test_the_pool_goes_first_then_an_idle_sandbox_and_then_creates_are_refused(limited):
    server = limited(4096, pool=1, **{"memory-reserve": 512})
    api = server.api
    idle = api.create()
    api.output(idle, "echo kept >/dev/shm/note")
    busy = api.create()
    api.command(busy, "while :; do :; done", detach=True)
    wait_until(lambda: api.get("/v1/server")["pool_ready"] == 1, "the pool to fill")
    limit = 4096

    def leave_room(mib):
        nonlocal limit
        limit -= api.get("/v1/server")["room_mib"] - mib
        server.cgroup.limit_memory(limit)

    leave_room(330)
    wait_until(lambda: api.get("/v1/server")["pool_ready"] == 0, "the pool to end")
    time.sleep(1)
    assert [standing(server, box)[0] for box in (idle, busy)] == ["running"] * 2

    leave_room(130)
    wait_until(lambda: standing(server, idle) == ("suspended", "memory_pressure"), "idle to go")
    assert standing(server, busy)[0] == "running"

    time.sleep(1)
    leave_room(-150)
    wait_until(lambda: standing(server, busy) == ("suspended", "memory_pressure"), "busy to go")
    time.sleep(1.5)  # until then a create is taken, and its operation fails
    refused = api.request("POST", "/v1/sandboxes", json={"template": "base"})
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2"), refused.text
    assert "memory-reserve" in refused.json()["message"]
    assert server.berth("ps", busy).stdout.count("while") == 1

    waiting = api.post(f"/v1/sandboxes/{busy}:wake", {"wait_for_room": "1h"})
    api.act(busy, "suspend")
    assert api.wait(waiting)["state"] == "canceled"
    reader = server.spawn("exec", idle, "--", "cat", "/dev/shm/note")
    wait_until(lambda: standing(server, idle)[0] == "restoring", "the wake to join the line")
    server.cgroup.limit_memory(4096)
    assert reader.communicate(timeout=60)[0] == b"kept\n"
    wait_until(lambda: api.get("/v1/server")["pool_ready"] == 1, "the pool to fill again")
    assert standing(server, busy) == ("suspended", None)


@pytest.mark.timeout(900)
@pytest.mark.slow
@pytest.mark.parametrize(("count", "mib"), [(6, 768), (50, 1536)])
def test_forks_that_dirty_more_than_the_host_allows_all_survive(limited, count, mib):
    server, dirtied = limited(mib), 100
    api = server.api
    parent = api.create()
    script = f"sleep 2; head -c {dirtied}M /dev/zero | tr -c x y >/dev/shm/f"
    process = api.command(parent, f"until [ -e /go ]; do sleep 0.1; done; {script}", detach=True)
    api.output(parent, "touch /go")
    api.act(parent, "suspend")
    children = api.post(f"/v1/sandboxes/{parent}:fork", {"count": count, "wait_for_room": "1h"})
    forks = [child["sandbox_id"] for child in children["children"]]

    def events():
        return [json.loads(line) for line in server.berth("events", "--json").stdout.splitlines()]

    def reasons():
        return collections.Counter(event["state_reason"] for event in events())

    wait_until(lambda: reasons()["memory_pressure"], "a fork to be suspended", 600)
    for child in children["children"]:
        assert api.wait(child, 900)["state"] == "succeeded"
    # Following a command brings its sandbox back, as often as that takes.
    for box in forks:
        server.berth("logs", "-f", box, process["process_id"], timeout=900)
        size = server.berth("exec", box, "--", "stat", "-c%s", "/dev/shm/f").stdout
        assert size == f"{dirtied << 20}\n"
        api.delete(box)
    print(reasons())
    assert set(reasons()) <= {None, "memory_pressure", "waiting_for_room"}
    assert {event["state"] for event in events()}.isdisjoint({"stopped", "failed", "starting"})
