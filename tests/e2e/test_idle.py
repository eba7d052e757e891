"""Idle policies, settings that change, events and stats."""

import itertools
import time

import pytest
from harness import read_events, wait_until
from harness.settings import ON_CLUSTER


def await_state(api, sandbox, state):
    wait_until(lambda: api.sandbox(sandbox)["state"] == state, f"the state {state}")


def await_deletion(api, sandbox):
    wait_until(lambda: api.request("GET", f"/v1/sandboxes/{sandbox}").status_code == 404)


def stages(*steps, **rest):
    keys = ("condition_set", "at", "action")
    return {"stages": [dict(zip(keys, step, strict=True)) for step in steps], **rest}


def test_by_default_a_sandbox_rests_after_six_hours_and_no_access_wakes_it(api, sandbox):
    shown = api.sandbox(sandbox)
    assert (shown["idle_timeout"], shown["idle_action"]) == ("21600s", "suspend")
    assert shown["expires_at"] > shown["created_at"]
    api.act(sandbox, "suspend")
    path = f"/v1/sandboxes/{sandbox}/files:stat"
    assert api.request("POST", path, json={"path": "/"}).status_code == 409


def test_a_timeout_suspends_and_an_access_wakes(api, make_sandbox):
    box = make_sandbox(idle_timeout="1s")
    assert api.output(box, "echo kept > /dev/shm/x; sleep 3; echo whole") == "whole\n"
    await_state(api, box, "suspended")
    assert api.output(box, "cat /dev/shm/x") == "kept\n"
    await_state(api, box, "suspended")
    assert api.post(f"/v1/sandboxes/{box}/files:stat", {"path": "/dev/shm/x"})["entry"]


def test_a_timeout_can_delete_and_can_be_set_anew(server, api):
    box = server.berth("create", "--idle-timeout", "1h", "--idle-action", "delete").stdout.strip()
    reply = api.post(f"/v1/sandboxes/{box}:set_timeout", {"timeout": "1.5s"})
    assert (reply["sandbox_id"], reply["idle_timeout"]) == (box, "1.500s")
    await_deletion(api, box)


def test_stages_follow_each_other_across_a_restart(make_server):
    server = make_server()
    # New replicas first wait for the old ones to be given up.
    away = 30 if ON_CLUSTER else 0
    policy = stages(
        ("access_idle", "1s", "pause"),
        ("access_idle", f"{away + 3}s", "suspend"),
        ("access_idle", f"{away + 6}s", "delete"),
    )
    box = server.api.create(auto_lifecycle=policy)
    assert server.api.sandbox(box)["auto_lifecycle"] == policy
    await_state(server.api, box, "paused")
    server.restart()
    events = server.api.checked("GET", f"/v1/sandboxes/{box}/lifecycle-events", stream=True)
    done = [e["event"] for e in read_events(events) if e["event_type"] == "operation.completed"]
    assert [event["sandbox_state"] for event in done] == [
        "running",
        "paused",
        "suspended",
        "deleted",
    ]


@pytest.mark.parametrize(
    ("source", "script"),
    [("command_idle", "sleep 5"), ("guest_activity", "timeout 5 sh -c 'while :; do :; done' &")],
)
def test_work_in_the_guest_puts_a_stage_off(api, make_sandbox, source, script):
    box = make_sandbox(auto_lifecycle=stages((source, "2s", "pause"), wake={"on": ["command"]}))
    started = time.monotonic()
    api.command(box, script, detach=True)
    await_state(api, box, "paused")
    assert time.monotonic() - started > 5
    path = f"/v1/sandboxes/{box}/files:stat"
    assert api.request("POST", path, json={"path": "/"}).status_code == 409
    assert api.output(box, "echo awake") == "awake\n"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"idle_timeout": "0.5s"}, "idle_timeout"),
        ({"idle_action": "explode"}, "idle_action"),
        ({"idle_timeout": "1m", "auto_lifecycle": {}}, "auto_lifecycle"),
        (
            {"auto_lifecycle": stages(("nothing", "1m", "stop"))},
            "auto_lifecycle.stages.condition_set",
        ),
        (
            {"auto_lifecycle": stages(("access", "2m", "pause"), ("access", "1m", "stop"))},
            "auto_lifecycle",
        ),
    ],
)
def test_a_bad_policy_is_refused_by_its_field(api, fields, field):
    response = api.request("POST", "/v1/sandboxes", json={"template": "base", **fields})
    assert response.status_code in (400, 422)
    assert {"key": "field", "value": field} in response.json()["details"]


def test_patch_changes_what_it_names_and_no_more(server, api, make_sandbox):
    box = make_sandbox(metadata={"a": 1}, idle_timeout="1h")
    path = f"/v1/sandboxes/{box}"
    policy = {"egress": {"default_action": "deny", "allow": [{"domain": "example.test"}]}}
    assert api.request("GET", f"{path}/network-policy").status_code == 404

    for body in ({"metadata": {"b": 2}}, {"network_policy": {"mode": "set", "policy": policy}}):
        assert api.wait(api.checked("PATCH", path, json=body).json())["state"] == "succeeded"

    assert (api.sandbox(box)["metadata"], api.sandbox(box)["idle_timeout"]) == ({"b": 2}, "3600s")
    response = api.checked("GET", f"{path}/network-policy")
    assert response.json() == policy and response.headers["ETag"]
    assert api.request("PATCH", path, json={"resources": {"vcpu": 2}}).status_code == 400
    server.berth("idle", box, "never")
    assert api.sandbox(box)["expires_at"] is None


def test_an_operations_events_come_as_pages_and_as_a_stream(api, sandbox):
    path = f"/v1/operations/{api.post(f'/v1/sandboxes/{sandbox}:suspend')['operation_id']}/events"
    stream = api.checked("GET", path, headers={"Accept": "text/event-stream"}, stream=True)
    assert [(event["id"], event["event_type"]) for event in read_events(stream)] == [
        (1, "operation.created"),
        (2, "operation.claimed"),
        (3, "operation.completed"),
    ]
    first = api.get(path, limit=2)
    assert [event["sequence"] for event in api.get(path, cursor=first["next_cursor"])["data"]] == [
        3
    ]


def test_stats_follow_what_the_guest_does(api, sandbox):
    path = f"/v1/sandboxes/{sandbox}"
    api.output(sandbox, "true")
    before = api.get(f"{path}/stats")
    api.output(
        sandbox, "head -c 64M /dev/zero > /dev/shm/x; for i in 1 2 3 4 5 6 7 8; do sleep 99 & done"
    )
    stream = api.checked("GET", f"{path}/metrics-stream", stream=True)
    _, after = itertools.islice(read_events(stream), 2)
    stream.close()
    assert after["memory_current"] - before["memory_current"] > 50 << 20
    assert after["pids_current"] >= before["pids_current"] + 4
    assert after["cpu_usage_usec"] > before["cpu_usage_usec"]
    assert after["memory_max"] == 512 << 20
    api.act(sandbox, "suspend")
    assert api.request("GET", f"{path}/stats").status_code == 409
