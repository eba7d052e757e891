"""Seeded faults under a workload: nothing acknowledged is lost, and no sandbox runs twice."""

import collections
import contextlib
import random
import threading
import time
import uuid

import pytest
import requests
from harness import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
LEASE_S = 6
TICKER = "while :; do echo tick; sleep 0.1; done"
GLANCE_S = 0.05


class Witness:
    """Notes on which node each sandbox's output grows. A move hands over once; twins take turns."""

    def __init__(self, cluster):
        self.cluster, self.growth = cluster, collections.defaultdict(list)
        self._sizes, self._stop = {}, threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()

    def _watch(self):
        while not self._stop.wait(GLANCE_S):
            for node in self.cluster.nodes:
                with contextlib.suppress(OSError):
                    for folder in (node.home / "node/sandboxes").iterdir():
                        size = sum(path.stat().st_size for path in folder.glob("processes/**/*"))
                        if size > self._sizes.get(folder, size):
                            self.growth[folder.name].append((time.monotonic(), node.name))
                        self._sizes[folder] = size

    def close(self):
        self._stop.set()
        self._thread.join()


def runs_twice(growth):
    turns = [now for now, before in zip(growth[1:], growth, strict=False) if now[1] != before[1]]
    return any(last[0] - first[0] < 1 for first, last in zip(turns, turns[2:], strict=False))


class Workload:
    """Knows what each sandbox must hold: `notes`, of which `stored` would outlast its node."""

    def __init__(self, cluster, seed):
        self.api, self.chance = cluster.api, random.Random(seed)
        self.notes, self.stored = {}, {}

    def insist(self, method, path, body=None):
        headers = {"Idempotency-Key": str(uuid.uuid4())}

        def attempt():
            with contextlib.suppress(requests.RequestException):
                reply = self.api.request(method, path, json=body, headers=headers, timeout=30)
                return reply.status_code != 503 and [reply]

        (reply,) = wait_until(attempt, f"{method} {path}", 180)
        assert reply.status_code != 500, reply.text
        return reply

    def operate(self, method, path, body=None):
        """The handle, if it succeeded."""
        reply = self.insist(method, path, body)
        assert reply.ok, reply.text

        def ended():
            operation = self.insist("GET", f"/v1/operations/{reply.json()['operation_id']}").json()
            return operation["completed_at"] and operation

        operation = wait_until(ended, f"{method} {path} to end", 240)
        if operation["state"] != "succeeded":
            assert operation["terminal_error_code"] in ("conflict", "capacity_unavailable"), (
                operation
            )
            return None
        return reply.json()

    def look(self, box):
        return self.insist("GET", f"/v1/sandboxes/{box}").json()

    def create(self, _=None):
        if handle := self.operate("POST", "/v1/sandboxes", {"template": "base"}):
            box = handle["sandbox_id"]
            self.notes[box], self.stored[box] = set(), set()
            command = {"command": ["sh", "-c", TICKER], "detach": True}
            self.insist("POST", f"/v1/sandboxes/{box}/commands", command)

    def write(self, box):
        """To memory alone, so that it also shows that the guest was never booted again."""
        note = f"note-{uuid.uuid4().hex}"
        if self.insist("POST", f"/v1/sandboxes/{box}/files:mkdir", {"path": f"/dev/shm/{note}"}).ok:
            self.notes[box].add(note)

    def cycle(self, box, patience=5):
        if self.operate("POST", f"/v1/sandboxes/{box}:suspend"):
            deadline = time.monotonic() + patience
            while time.monotonic() < deadline and self.look(box)["stored_in"] != "bucket":
                time.sleep(0.2)
            if self.look(box)["stored_in"] == "bucket":
                self.stored[box] = set(self.notes[box])
        self.operate("POST", f"/v1/sandboxes/{box}:wake")

    def delete(self, box):
        assert self.operate("DELETE", f"/v1/sandboxes/{box}")
        del self.notes[box]

    def recover(self, box):
        """Only this, which the owner asks for, may take a sandbox back in time."""
        if self.look(box)["state_reason"] != "node_lost":
            return False
        self.operate("POST", f"/v1/sandboxes/{box}:start")
        if recovered := self.look(box)["state_reason"] == "recovered":
            print("recovered", box)
            self.notes[box] = set(self.stored[box])
        return recovered

    def step(self):
        actions = [self.write, self.write, self.cycle, self.cycle]
        actions += [self.create if len(self.notes) < 4 else self.delete]
        action, box = self.chance.choice(actions), self.chance.choice(list(self.notes))
        print(action.__name__, box)
        action(box)

    def check(self):
        assert {box["id"] for box in self.api.sandboxes()} == set(self.notes)
        for box, notes in self.notes.items():
            wait_until(lambda box=box: self.look(box)["state"] != "failed", f"{box} to return")
            assert self.operate("POST", f"/v1/sandboxes/{box}:wake")
            assert set(self.api.output(box, "ls /dev/shm").split()) >= notes


def faults_of(cluster, work):
    """Each gives what to do, and what ends it."""
    chance, services = work.chance, cluster.services
    replica = chance.choice(cluster.replicas)
    node = cluster.node_of(chance.choice(list(work.notes)))
    return {
        "replica killed": (replica.kill, cluster.start),
        "node killed": (node.kill, cluster.start),
        "node cut off": (lambda: node.connect(False), lambda: node.connect(True)),
        "replica cut off": (lambda: replica.connect(False), lambda: replica.connect(True)),
        "database crashed": (lambda: services.postgres.stop(crash=True), services.postgres.start),
        "bucket failing": (services.bucket.stop, services.bucket.start),
    }


def tempt_twins(cluster, work, witness):
    """Chance need not bring this about: a sandbox goes on elsewhere while its old VM is there."""
    box = next(iter(work.notes))
    cluster.api.command(box, TICKER, detach=True)
    work.cycle(box, patience=120)
    node = cluster.node_of(box)

    def await_ticks_on(host):
        growth = witness.growth[box.removeprefix("sbx_")]
        seen = len(growth)
        wait_until(lambda: [name for _, name in growth[seen:]].count(host.name) >= 20, "ticks")

    await_ticks_on(node)
    node.connect(False)
    wait_until(lambda: work.recover(box), "the recovery", 120)
    await_ticks_on(cluster.node_of(box))
    node.connect(True)
    cluster.start()
    await_ticks_on(cluster.node_of(box))
    work.check()


@pytest.mark.parametrize("seed", [1, 2])
def test_a_cluster_loses_nothing_and_runs_nothing_twice(make_cluster, seed):
    cluster = make_cluster(config={"node-lease": LEASE_S})
    work = Workload(cluster, seed)
    with contextlib.closing(Witness(cluster)) as witness:
        for _ in range(3):
            work.create()
        for box in work.notes:
            work.write(box)
            work.cycle(box)
        for name in work.chance.sample(sorted(faults_of(cluster, work)), 6):
            begin, end = faults_of(cluster, work)[name]
            delay, length = work.chance.uniform(0, 0.3), 4 * LEASE_S if "node" in name else 4
            print("--", name)

            def strike(begin=begin, end=end, delay=delay, length=length):
                time.sleep(delay)
                begin()
                time.sleep(length)
                end()

            fault = threading.Thread(target=strike)
            fault.start()
            try:
                while fault.is_alive():
                    work.step()
                    for box in work.notes:
                        if work.chance.random() < 0.7:
                            work.recover(box)
            finally:
                fault.join()
            cluster.start()
            work.check()
        tempt_twins(cluster, work, witness)

    assert not [box for box, growth in witness.growth.items() if runs_twice(growth)]
    # The control: different sandboxes, taken for one, do look like twins.
    assert runs_twice(sorted(item for growth in witness.growth.values() for item in growth))
