"""Why a sandbox is as it is: events, reasons, lifetimes, filters and the server's log."""

import json
import os
import re
import signal

import pytest
from harness import REPOSITORY, wait_until

# What each program prints on stdout.
ADDRESS = re.compile(r"\S+:\d+")


def events_of(server, *arguments):
    lines = server.berth("events", "--json", *arguments).stdout.splitlines()
    return [(event["state"], event["state_reason"]) for event in map(json.loads, lines)]


def test_events_say_why_and_a_lifetime_ends_even_a_suspended_sandbox(tidy):
    follower = tidy.spawn("events", "-f", "--since", "1s", text=True)
    box = tidy.berth("create", "--name=brief", "--idle-timeout=1s", "--max-lifetime=12s")
    box = box.stdout.strip()
    (fork,) = tidy.api.fork(box)
    assert tidy.api.sandbox(fork)["max_lifetime"] == "12s"
    assert tidy.api.sandbox(fork)["ends_at"] > tidy.api.sandbox(box)["ends_at"]

    line = next(line for line in follower.stdout if "suspended  brief" in line)
    assert "went unused" in line
    assert json.loads(tidy.berth("inspect", "brief").stdout)["state_reason"] == "idle"
    wait_until(lambda: not tidy.api.sandboxes(), "both lifetimes to end")
    assert [state for state, _ in events_of(tidy, box)] == [
        "creating", "running", "suspending", "suspended", "deleting", "deleted",
    ]  # fmt: skip
    assert events_of(tidy, box)[-1] == ("deleted", "lifetime")
    assert not events_of(tidy, "--since", "2100-01-01T00:00:00Z")
    assert "--since takes" in tidy.berth("events", "--since", "soon", check=False).stderr

    first = tidy.api.get("/v1/events", sandbox=box, limit=4)
    rest = tidy.api.get("/v1/events", sandbox=box, cursor=first["next_cursor"])
    assert [event["state"] for event in rest["data"]] == ["deleting", "deleted"]
    follower.kill()


@pytest.mark.direct("a cluster has `berth node leave`")
def test_a_shutdown_can_have_running_sandboxes_come_back(make_server):
    server = make_server()
    running, paused, asleep = (server.api.create() for _ in range(3))
    server.api.output(running, "echo kept >/dev/shm/note")
    server.api.act(paused, "pause")
    server.api.act(asleep, "suspend")

    server.berth("shutdown", "--wake-later")
    assert server.process.wait(60) == 0
    server.start()
    wait_until(lambda: server.api.sandbox(running)["state"] == "running", "the wake")
    assert ("suspended", "host_shutdown") in events_of(server, running)
    assert server.api.output(running, "cat /dev/shm/note") == "kept\n"
    assert [server.api.sandbox(box)["state"] for box in (paused, asleep)] == ["suspended"] * 2

    server.shutdown()
    server.start()
    assert server.api.sandbox(running)["state_reason"] == "shutdown"


def test_force_removes_a_hung_sandbox_and_cancels_what_waits_for_it(tidy):
    box = tidy.api.create()
    keeper = tidy.keeper(box)
    os.kill(keeper.pid, signal.SIGSTOP)
    stuck = tidy.api.post(f"/v1/sandboxes/{box}:suspend")
    tidy.berth("rm", "--force", box)
    assert tidy.api.wait(stuck)["state"] == "canceled"
    assert not keeper.alive()
    assert not tidy.folder(box).exists()


def test_the_api_filters_across_pages(tidy):
    api = tidy.api
    wanted = api.create(metadata={"run": 7, "note": "a=b & c"})
    for run in "7", "8", "9":
        api.act(api.create(metadata={"run": run}), "pause")

    def found(**filters):
        return [item["id"] for item in api.get("/v1/sandboxes", limit=1, **filters)["data"]]

    assert found(label=["run=7", "note=a=b & c"]) == [wanted]
    assert found(label="run=7", state="running") == [wanted]
    assert found(label="run=10") == []
    assert len(tidy.berth("ls", "-q", "--label", "run=7").stdout.split()) == 2
    for bad in {"label": "run"}, {"state": "asleep"}:
        assert api.request("GET", "/v1/sandboxes", params=bad).status_code == 400


def test_a_run_is_deleted_by_the_server_if_its_client_vanishes(tidy):
    client = tidy.spawn("run", "--", "sh", "-c", "echo up; sleep 1000")
    assert client.stdout.readline() == b"up\n"
    (box,) = tidy.api.sandboxes()
    assert [(s["at"], s["action"]) for s in box["auto_lifecycle"]["stages"]] == [("1h", "delete")]
    (fork,) = tidy.api.fork(box["id"])
    assert tidy.api.sandbox(fork)["idle_action"] == "suspend"
    tidy.api.delete(fork)
    client.kill()
    wait_until(lambda: not tidy.api.sandboxes(), "the janitor")


def test_a_request_id_is_in_the_logs_of_the_api_and_the_node(make_server):
    server = make_server("--log-format=json", "--log-requests=yes")
    size = {"memory_mib": 128, "disk_mib": 64}
    headers = {"X-Request-Id": "mine-1", "Prefer": "wait"}
    server.api.post("/v1/sandboxes", {"template": "base", "resources": size}, headers=headers)

    def programs():
        lines = [json.loads(x) for x in server.log().splitlines() if not ADDRESS.fullmatch(x)]
        return {line["program"] for line in lines if line.get("request_id") == "mine-1"}

    wait_until(lambda: programs() == {"api", "node"}, "a line from each")


def test_the_dashboard_shows_only_metrics_that_exist(server):
    panels = json.loads((REPOSITORY / "deploy/dashboard.json").read_text())["panels"]
    queries = " ".join(target["expr"] for panel in panels for target in panel["targets"])
    served = re.findall(r"^berth_\w+", server.api.checked("GET", "/metrics").text, re.MULTILINE)
    assert set(re.findall(r"berth_\w+", queries)) <= set(served)
    assert len(panels) >= 4
