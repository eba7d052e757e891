"""States, the operations between them, and what is left of both after a crash."""

import random
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from harness import collect, wait_until
from harness.sites import Handler, Site

pytestmark = pytest.mark.threads

BASE = {"template": "base"}
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def leave_marks(api, sandbox):
    """A file on disk, one in memory, and a process. Gives the process's pid."""
    script = """
        echo on-disk > /root/mark; echo in-memory > /dev/shm/mark; sync
        sleep 9999 > /dev/null 2>&1 & echo $!"""
    return int(api.output(sandbox, script))


def find_marks(api, sandbox, pid):
    script = f"cat /root/mark /dev/shm/mark; grep -q 9999 /proc/{pid}/cmdline && echo process; true"
    return api.output(sandbox, script).split()


def state(api, sandbox):
    return api.sandbox(sandbox)["state"]


def submit(api, sandbox, action):
    return api.post(f"/v1/sandboxes/{sandbox}:{action}")


def refused_command(api, sandbox):
    reply = api.request("POST", f"/v1/sandboxes/{sandbox}/commands", json={"command": ["true"]})
    assert reply.status_code == 409, reply.text
    return {detail["key"]: detail["value"] for detail in reply.json()["details"]}


def sandbox_processes(server):
    return {p for p in server.processes() if not server.is_supervisor(p)} - set(server.children())


def lose_vms(server):
    """What a restart of the host does to them."""
    victims = sandbox_processes(server)
    server.kill()
    for process in victims:
        process.kill()
    wait_until(lambda: not server.processes(), "every process to end")


def assert_nothing_left(server):
    assert server.api.sandboxes() == []
    wait_until(lambda: not sandbox_processes(server), "keepers, VMMs and gateways to end")
    for folder in ("sandboxes", "pool"):
        wait_until(lambda name=folder: not server.find(f"node/{name}/*"), f"{folder} to be empty")
    # A namespace lasts only through a process or a mount.
    assert str(server.home) not in Path("/proc/self/mountinfo").read_text()


@pytest.mark.parametrize(("action", "resting"), [("pause", "paused"), ("suspend", "suspended")])
def test_wake_brings_back_memory_and_processes(api, sandbox, action, resting):
    pid = leave_marks(api, sandbox)
    api.act(sandbox, action)
    api.act(sandbox, action)
    assert state(api, sandbox) == resting
    assert refused_command(api, sandbox) == {
        "reason": "sandbox_not_running",
        "state": resting,
        "wake": f"POST /v1/sandboxes/{sandbox}:wake",
    }

    # The command comes while the wake is still under way.
    submit(api, sandbox, "wake")
    assert find_marks(api, sandbox, pid) == ["on-disk", "in-memory", "process"]
    assert state(api, sandbox) == "running"


def test_suspend_frees_the_vm(make_server):
    server = make_server()
    sandbox = server.api.create()
    assert sandbox_processes(server)
    server.api.act(sandbox, "suspend")
    wait_until(lambda: not sandbox_processes(server), "the VM to be freed")


def test_stop_and_start_keep_only_the_disk(api, sandbox):
    pid = leave_marks(api, sandbox)
    api.output(sandbox, "echo unsynced >> /root/mark")
    api.act(sandbox, "stop")
    assert refused_command(api, sandbox)["wake"].endswith(":start")
    api.act(sandbox, "start")
    assert find_marks(api, sandbox, pid) == ["on-disk", "unsynced"]


def test_a_cold_wake_keeps_only_the_disk(api, sandbox):
    pid = leave_marks(api, sandbox)
    api.act(sandbox, "suspend")
    api.act(sandbox, "wake", cold=True)
    assert find_marks(api, sandbox, pid) == ["on-disk"]


def test_operations_run_in_order_and_are_judged_in_turn(api):
    created = api.post("/v1/sandboxes", BASE)
    sandbox = created["sandbox_id"]
    try:
        actions = ["pause", "suspend", "pause", "wake", "pause"]
        handles = [created] + [submit(api, sandbox, action) for action in actions]
        ended = [api.wait(handle) for handle in handles]

        outcomes = [op["terminal_error_code"] or op["result"]["state"] for op in ended]
        assert outcomes == ["running", "paused", "suspended", "conflict", "running", "paused"]
        times = [op[moment] for op in ended for moment in ("started_at", "completed_at")]
        assert times == sorted(times)
    finally:
        api.delete(sandbox)


def test_a_command_made_during_create_waits_for_it(api):
    sandbox = api.post("/v1/sandboxes", BASE)["sandbox_id"]
    try:
        assert api.output(sandbox, "echo early") == "early\n"
    finally:
        api.delete(sandbox)


def test_concurrent_repeats_make_one_sandbox(api):
    name = str(uuid.uuid4())

    def create(_):
        return api.post("/v1/sandboxes", {**BASE, "name": name}, headers={"Idempotency-Key": name})

    with ThreadPoolExecutor(8) as threads:
        handles = list(threads.map(create, range(8)))
    found = [sandbox["id"] for sandbox in api.get("/v1/sandboxes", ref=name)["data"]]
    for sandbox in found:
        api.delete(sandbox)
    assert len({handle["operation_id"] for handle in handles}) == 1
    assert found == [handles[0]["sandbox_id"]]


def test_the_pool_hands_no_sandbox_out_twice(make_server):
    server = make_server(config={"pool": 2})
    api = server.api
    wait_until(lambda: api.get("/v1/server")["pool_ready"] >= 2, "the pool to fill", 180)

    def claim(number):
        sandbox = api.create(env={"OWNER": str(number)})
        api.output(sandbox, "echo $OWNER >> /root/owners")
        return sandbox

    with ThreadPoolExecutor(5) as threads:
        sandboxes = list(threads.map(claim, range(5)))
    assert [api.output(s, "cat /root/owners") for s in sandboxes] == [f"{n}\n" for n in range(5)]
    assert len({server.keeper(sandbox) for sandbox in sandboxes}) == 5


@pytest.mark.direct("each node has its own limits")
def test_no_capacity_is_refused_at_once_and_leaves_nothing(make_server):
    server = make_server(config={"max-sandboxes": 1, "max-memory": 1024})
    api = server.api

    def refusal(**fields):
        reply = api.request("POST", "/v1/sandboxes", json={**BASE, **fields})
        assert (reply.status_code, reply.json()["code"]) == (503, "capacity_unavailable")
        return reply.json()["message"]

    assert "max-memory" in refusal(resources={"memory_mib": 2048})
    first = api.create()
    assert "max-sandboxes" in refusal()
    assert [sandbox["id"] for sandbox in api.sandboxes()] == [first]
    assert list((server.home / "node" / "sandboxes").iterdir()) == [server.folder(first)]

    api.act(first, "suspend")
    second = api.create()
    assert api.wait(submit(api, first, "wake"))["terminal_error_code"] == "capacity_unavailable"
    assert state(api, first) == "suspended"
    api.delete(second)
    api.act(first, "wake")


def test_an_unknown_template_or_tag_leaves_nothing(make_server):
    server = make_server()
    api = server.api
    reply = api.request("POST", "/v1/sandboxes", json={"template": "nonesuch"})
    assert 400 <= reply.status_code < 500
    assert "nonesuch" in reply.json()["message"]

    operation = api.wait(api.post("/v1/sandboxes", {"template": "base:nonesuch"}))
    assert operation["terminal_error_code"] == "failed_precondition"
    assert operation["terminal_error"]["reason"] == "template_release_not_found"
    assert_nothing_left(server)


def test_a_command_and_its_token_survive_a_restart(make_server):
    server = make_server()
    sandbox = server.api.create()
    command = server.api.command(sandbox, "echo $WORD | tee -a /root/runs", env={"WORD": "once"})
    for _ in range(2):
        server.restart()
        assert collect(server.api.events(command)).text == "once\n"
    assert server.api.output(sandbox, "cat /root/runs") == "once\n"


@pytest.mark.direct("a cluster has `berth node leave`")
def test_shutdown_suspends_all(make_server):
    server = make_server()
    api = server.api
    running, paused = api.create(), api.create()
    pid = leave_marks(api, running)
    api.act(paused, "pause")
    server.shutdown()
    wait_until(lambda: not server.processes(), "every process to end")

    server.start()
    assert [state(api, running), state(api, paused)] == ["suspended", "suspended"]
    api.act(running, "wake")
    assert find_marks(api, running, pid) == ["on-disk", "in-memory", "process"]


def test_after_a_host_restart_each_state_is_true(make_server):
    server = make_server()
    api = server.api
    running, suspended, removed = api.create(), api.create(), api.create()
    pids = {sandbox: leave_marks(api, sandbox) for sandbox in (running, suspended)}
    api.act(suspended, "suspend")
    lose_vms(server)
    shutil.rmtree(server.folder(removed))
    server.start()

    assert find_marks(api, running, pids[running]) == ["on-disk"]
    shown = [api.sandbox(sandbox) for sandbox in (running, suspended, removed)]
    assert [(sandbox["state"], sandbox["state_reason"] or None) for sandbox in shown] == [
        ("running", "vm_lost"),
        ("suspended", None),
        ("failed", "sandbox_lost"),
    ]
    api.act(suspended, "wake")
    assert find_marks(api, suspended, pids[suspended]) == ["on-disk", "in-memory", "process"]


@pytest.mark.direct("it moves SQLite's file")
def test_a_lost_database_costs_no_sandbox(make_server):
    server = make_server()
    sandbox = server.api.create()
    pid = leave_marks(server.api, sandbox)
    database, aside = server.home / "control", server.home / "aside"
    server.kill()
    database.rename(aside)
    for _ in range(2):
        server.start()
        assert server.api.sandboxes() == []
        server.kill()
    assert f"does not know sandbox {server.folder(sandbox).name}" in server.log()

    shutil.rmtree(database)
    aside.rename(database)
    server.start()
    assert find_marks(server.api, sandbox, pid) == ["on-disk", "in-memory", "process"]


class Welcome(Handler):
    def do_GET(self):
        self.reply(b"welcome")


def test_a_crash_leaks_nothing(make_server):
    server = make_server("--resolve", "site.test=127.0.0.1", isolated=True)
    server.namespace.serve(Site, ("127.0.0.1", 80), Welcome)
    api, policy = server.api, {"egress": {"default_action": "allow"}}
    boots = {
        sandbox: api.output(sandbox, BOOT_ID)
        for sandbox in (api.create(network_policy=policy) for _ in range(5))
    }
    unfinished = api.post("/v1/sandboxes", BASE)
    server.restart()

    assert {sandbox: api.output(sandbox, BOOT_ID) for sandbox in boots} == boots
    assert [api.output(sandbox, "curl -s http://site.test/") for sandbox in boots] == [
        "welcome"
    ] * 5
    assert api.wait(unfinished)["state"] == "succeeded"
    assert api.output(unfinished["sandbox_id"], "echo up") == "up\n"
    for sandbox in [*boots, unfinished["sandbox_id"]]:
        api.delete(sandbox)
    assert_nothing_left(server)


def kill_part(server, part):
    if part == "server":
        server.restart()
        return
    victim = next(child for child in server.children() if part in child.name)
    victim.kill()
    wait_until(lambda: not victim.alive(), f"the {part} to end")
    wait_until(server.ready, f"the {part} to come back")


def insist(api, method, path, body=None):
    """As a careful client does: the same request and key until there is an answer."""
    headers = {"Idempotency-Key": str(uuid.uuid4())}

    def attempt():
        try:
            reply = api.request(method, path, json=body, headers=headers)
        except requests.RequestException:
            return None
        assert reply.status_code in (202, 503), reply.text
        return reply.json() if reply.ok else None

    return wait_until(attempt, f"an answer to {method} {path}")


@pytest.mark.parametrize("part", ["server", "node", "api"])
def test_creates_and_deletes_finish_after_kill_9(make_server, part):
    server = make_server()
    api = server.api
    moments = random.Random(part)
    sandbox = api.create()

    for _ in range(3):
        with ThreadPoolExecutor(2) as threads:
            calls = [
                threads.submit(insist, api, "POST", "/v1/sandboxes", BASE),
                threads.submit(insist, api, "DELETE", f"/v1/sandboxes/{sandbox}"),
            ]
            time.sleep(moments.uniform(0, 0.3) ** 2)
            kill_part(server, part)
        handles = [call.result() for call in calls]
        assert [api.wait(handle)["state"] for handle in handles] == ["succeeded"] * 2
        sandbox = handles[0]["sandbox_id"]
        assert [found["id"] for found in api.sandboxes()] == [sandbox]
        assert api.output(sandbox, "echo up") == "up\n"

    api.delete(sandbox)
    assert_nothing_left(server)
