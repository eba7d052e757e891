"""Random work under kill -9, power cuts and a full disk, checked against what was acknowledged."""

import os
import random
import signal
import subprocess
import time

import pytest
from harness import VMM, scaled, wait_until
from harness.settings import NESTED
from harness.workload import Workload, meanwhile

pytestmark = pytest.mark.direct("test_cluster_faults.py has the faults of a cluster")


def finish(work):
    work.check_snapshots()
    work.api.clear()
    node = work.server.home / "node"
    wait_until(lambda: not any(node.glob("s*/*")) and not any(node.glob("pool/*")), "an empty node")
    wait_until(lambda: len(work.server.processes()) == 3, "only the server to be left")


def rounds_of(few, many):
    return [few, pytest.param(many, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]


class Faults:
    """Each of its rounds does some work under one kind of fault, and checks what is left."""

    def __init__(self, server, seed):
        self.server, self.work, self.chance = server, Workload(server, seed), random.Random(seed)

    def _moment(self):
        return self.chance.uniform(0, scaled(0.15))

    def _kill_one(self):
        own = (p for p in self.server.processes() if p.name.startswith("berth"))
        victim = self.chance.choice(sorted(own, key=lambda p: p.started))
        print("kill", victim.name)
        if victim.pid == self.server.process.pid:
            self.server.kill()
            self.server.start()
        else:
            victim.kill()
            wait_until(lambda: not victim.alive())

    def kill(self):
        with meanwhile(self._moment(), self._kill_one):
            self.work.step()
        self.work.check()

    def _cut(self):
        server = self.server
        # Without power nothing answers, but here the API would live to report the dead disk.
        (api,) = (child for child in server.children() if "api" in child.name)
        api.kill(signal.SIGSTOP)
        states = ["ps", "-L", "-o", "state=", "-p", str(api.pid)]
        wait_until(lambda: set(subprocess.check_output(states).split()) == {b"T"}, "it to stop")
        server.disk.cut_power()
        while left := server.processes():
            for process in left:
                process.kill()
        server.process.wait()
        server.disk.unmount()
        server.disk.mount()
        server.start()

    def cut_power(self):
        self.work.step()
        self.work.step_into_power_cut(self._moment(), self._cut)
        self.work.check()

    def fill_disk(self):
        """No guest is restarted: one that was would fail the check of its memory."""
        work, disk = self.work, self.server.disk
        disk.fill(self.chance.choice([0, 0, 1 << 20, 24 << 20, 70 << 20]))
        if VMM == "firecracker":
            # It cannot stall a write, so its keeper needs a moment to see the disk.
            time.sleep(scaled(0.3))
        with meanwhile(self.chance.uniform(0.1, 1), disk.make_room):
            work.step()
        wait_until(
            lambda: all(box["state_reason"] != "host_disk_full" for box in work.api.sandboxes()),
            "the guests to go on",
        )
        work.check()
        assert all(box["state_reason"] != "filesystem_failed" for box in work.api.sandboxes())


@pytest.mark.parametrize("rounds", rounds_of(12, 50 if NESTED else 200))
def test_kill_9_of_any_process_loses_nothing(make_server, rounds):
    faults = Faults(make_server(), rounds)
    for _ in range(rounds):
        faults.kill()
    finish(faults.work)
    assert faults.work.refusals <= rounds // 10


def test_a_power_cut_loses_nothing(make_server):
    faults = Faults(make_server(disk=("ext4", 4096)), 3)
    os.sync()
    for _ in range(3):
        for _ in range(3):
            faults.work.step()
            faults.work.check()
        faults.cut_power()
    finish(faults.work)


def test_a_full_host_disk_loses_nothing(make_server):
    faults = Faults(make_server(disk=("ext4", 3072)), 4)
    for _ in range(4):
        faults.work.step()
        faults.work.check()
        faults.fill_disk()
    finish(faults.work)


# 1,000 rounds in all, or 30 in the emulated host.
@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(1 if NESTED else 10))
def test_kills_power_cuts_and_full_disks_in_any_order_lose_nothing(make_server, seed):
    faults = Faults(make_server(disk=("ext4", 4096)), f"mixed {seed}")
    kills, fills, cuts = (15, 10, 5) if NESTED else (65, 28, 7)
    rounds = [faults.kill] * kills + [faults.fill_disk] * fills + [faults.cut_power] * cuts
    faults.chance.shuffle(rounds)
    os.sync()
    for fault in rounds:
        print("round:", fault.__name__)
        fault()
    finish(faults.work)
