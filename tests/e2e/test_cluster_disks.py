"""A node's disk fills up, or damages a snapshot."""

import subprocess
import time

import pytest
from harness import scaled, wait_until
from harness.cluster import drain
from harness.counting import assert_counts_on, await_state, await_stored, start_counting
from harness.disk import Disk, flip_a_bit, why_not
from harness.node import Node

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

LEASE_S = 9


def test_a_guest_that_waits_for_room_goes_on_only_under_a_lease(make_cluster):
    if reason := why_not("ext4"):
        pytest.skip(reason)
    cluster = make_cluster(config={"node-lease": LEASE_S}, size=(1, 1), start=False)
    api, (node,) = cluster.api, cluster.nodes
    filled = node.home.rename(cluster.scratch / "filled")
    cluster.disk = Disk(node.home, "ext4", 3072)
    subprocess.run(["cp", "--archive", "--sparse=always", f"{filled}/.", node.home], check=True)
    cluster.start()
    box = start_counting(cluster)
    api.command(box, "while :; do head -c 99K /dev/urandom >>/new; sync; done", detach=True)
    disk = cluster.folder(box) / "disk"

    cluster.disk.fill()
    await_state(cluster, box, "running", "host_disk_full")
    time.sleep(2 * LEASE_S)
    assert "is silent" not in cluster.log()
    info = Node(node.home).call("node.info")
    assert info["until_ms"] > info["clock_ms"]

    node.connect(False)
    await_state(cluster, box, "failed", "node_lost")
    written = disk.stat().st_mtime_ns
    cluster.disk.make_room()
    time.sleep(scaled(5))
    assert disk.stat().st_mtime_ns == written

    node.connect(True)
    await_state(cluster, box, "running")
    wait_until(lambda: disk.stat().st_mtime_ns > written, "a write")
    assert_counts_on(cluster, box)
    api.output(box, "touch /more && sync")


def test_a_snapshot_that_one_node_has_damaged_is_refused_there_and_serves_on_another(make_cluster):
    cluster = make_cluster(size=(1, 2))
    api, box = cluster.api, cluster.api.create()
    api.output(box, "echo kept >/note")
    first, snapshot = cluster.node_of(box), api.snapshot(box)
    api.delete(box)
    await_stored(cluster, f"/v1/snapshots/{snapshot}")
    folder = first.home / "node/snapshots" / snapshot[5:]
    wait_until((folder / "seal.json").exists, "checksums")
    flip_a_bit(folder / "memory")

    assert '"memory" has changed' in cluster.berth("check", check=False).stdout
    refusal = cluster.berth("fork", snapshot, check=False)
    assert refusal.returncode == 125 and f"{snapshot[5:]} is damaged" in refusal.stderr

    drain(cluster, first)
    (child,) = api.fork(snapshot)
    assert api.output(child, "cat /note") == "kept\n"
    fetched = cluster.node_of(child).home / "node/snapshots" / snapshot[5:]
    api.post("/v1/storage:collect")
    wait_until((fetched / "seal.json").exists, "checksums on the other node")
