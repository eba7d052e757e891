"""Random work under kill -9, power cuts and a full disk, checked against what was acknowledged."""

import contextlib
import os
import random
import signal
import subprocess

import pytest
from harness import scaled, wait_until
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


@pytest.mark.parametrize("rounds", rounds_of(12, 50 if NESTED else 200))
def test_kill_9_of_any_process_loses_nothing(make_server, rounds):
    server = make_server()
    work, chance = Workload(server, rounds), random.Random(rounds)

    def kill_one():
        victims = sorted(
            (p for p in server.processes() if p.name.startswith("berth")), key=lambda p: p.started
        )
        victim = chance.choice(victims)
        print("kill", victim.name)
        if victim.pid == server.process.pid:
            server.kill()
            server.start()
        else:
            victim.kill()
            wait_until(lambda: not victim.alive())

    for _ in range(rounds):
        with meanwhile(chance.uniform(0, scaled(0.15)), kill_one):
            work.step()
        work.check()
    finish(work)
    assert work.refusals <= rounds // 10


@pytest.mark.parametrize("rounds", rounds_of(3, 25))
def test_a_power_cut_loses_nothing(make_server, rounds):
    server = make_server(disk=("ext4", 4096))
    work, chance = Workload(server, rounds), random.Random(rounds)
    os.sync()

    def cut():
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

    for _ in range(rounds):
        for _ in range(3):
            work.step()
            work.check()
        work.step()
        work.step_into_power_cut(chance.uniform(0, scaled(0.15)), cut)
        work.check()
    finish(work)


@pytest.mark.parametrize("rounds", rounds_of(4, 40))
def test_a_full_host_disk_loses_nothing(make_server, rounds):
    server = make_server(disk=("ext4", 3072))
    work, chance = Workload(server, rounds), random.Random(rounds)
    filler = server.home / "filler"

    for _ in range(rounds):
        work.step()
        # The guest's journal may have failed in the last round, which only a write shows.
        work.restart_those_with_failed_writes()
        work.check()
        with filler.open("wb") as file:
            free = os.statvfs(filler)
            room = chance.choice([0, 0, 1 << 20, 70 << 20])
            with contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, free.f_bavail * free.f_frsize - room)
        work.step()
        filler.unlink()
        work.restart_those_with_failed_writes()
        work.check()
    finish(work)
    assert work.refusals or rounds < 10
