"""An operator's mistakes, and faults that come in pairs, cost a cluster nothing."""

import shutil
import signal
import time

import pytest
from harness import scaled, wait_until
from harness.bucket import PORT
from harness.cluster import change_setting, drain, keys_of
from harness.counting import assert_counts_on, await_state, await_stored, start_counting
from harness.meter import meter_before

pytestmark = pytest.mark.slow


def stored_sandbox(cluster):
    box = start_counting(cluster)
    cluster.api.act(box, "suspend")
    await_stored(cluster, f"/v1/sandboxes/{box}")
    return box


def test_a_cluster_on_the_wrong_database_collects_nothing(make_cluster):
    cluster = make_cluster(size=(1, 1), start=False)
    api, (replica,), (node,) = cluster.api, cluster.replicas, cluster.nodes
    meter = meter_before(cluster.services.bucket)
    change_setting(node, f":{PORT}/", f":{meter.server_address[1]}/")
    cluster.start()
    boxes = [stored_sandbox(cluster) for _ in range(2)]
    snapshots = [api.snapshot(box) for box in boxes]
    for snapshot in snapshots:
        await_stored(cluster, f"/v1/snapshots/{snapshot}")
    before = [keys_of(cluster, each) for each in boxes + snapshots]
    assert all(before)

    empty = cluster.services.postgres.new_database()
    meter.years_ahead = 1
    for old, new in (cluster.database, empty), (empty, cluster.database):
        replica.kill()
        change_setting(replica, old, new)
        cluster.start()
        api.post("/v1/storage:collect")
        assert [keys_of(cluster, each) for each in boxes + snapshots] == before

    api.delete(boxes[1])
    cluster.berth("snapshot", "rm", snapshots[1])
    api.post("/v1/storage:collect")
    assert [keys_of(cluster, each) for each in boxes + snapshots] == [before[0], [], before[2], []]
    meter.years_ahead = 0
    api.act(boxes[0], "wake")
    assert_counts_on(cluster, boxes[0])


def test_a_cluster_keeps_a_nodes_copy_until_another_has_fetched_it(make_cluster):
    cluster = make_cluster(size=(1, 2))
    api, bucket = cluster.api, cluster.services.bucket
    box = stored_sandbox(cluster)
    first = cluster.node_of(box)
    (data,) = [key for key in keys_of(cluster, box) if key.endswith(".data")]
    assert bucket.request("PUT", data, b"damaged").ok

    drain(cluster, first)

    def is_refused():
        operation = api.wait(api.post(f"/v1/sandboxes/{box}:wake"))
        return operation["state"] == "failed"

    assert is_refused()
    assert (cluster.node_of(box), api.sandbox(box)["state"]) == (first, "suspended")
    cluster.berth("node", "resume", first.id)
    wait_until(lambda: not is_refused(), "a wake on its own node")
    assert_counts_on(cluster, box)


def test_a_cluster_keeps_that_copy_over_a_restart_until_the_fetch_is_done(make_cluster):
    cluster = make_cluster(config={"node-lease": 9}, size=(1, 2))
    api, bucket, (replica,) = cluster.api, cluster.services.bucket, cluster.replicas
    box = stored_sandbox(cluster)
    first, old_folder = cluster.node_of(box), cluster.folder(box)
    drain(cluster, first)

    bucket.process.send_signal(signal.SIGSTOP)
    try:
        wake = api.post(f"/v1/sandboxes/{box}:wake")
        wait_until(lambda: cluster.node_of(box) is not first, "the fetch to begin")
        replica.kill()
        cluster.start()
        assert old_folder.exists()
    finally:
        bucket.process.send_signal(signal.SIGCONT)
    assert api.wait(wake)["state"] == "succeeded"
    wait_until(lambda: not old_folder.exists(), "the old copy to go")
    assert_counts_on(cluster, box)


def test_a_cluster_refuses_a_copy_of_a_nodes_home(make_cluster):
    cluster = make_cluster(size=(1, 2))
    first, second = cluster.nodes
    drain(cluster, second)
    box = start_counting(cluster)

    second.power_off()
    identity = second.home / "node/identity.json"
    own = identity.read_bytes()
    shutil.copy(first.home / "node/identity.json", identity)
    second.start()
    try:
        wait_until(lambda: "another node has its id" in cluster.log(), "the refusal")
        assert_counts_on(cluster, box)
    finally:
        second.power_off()
        identity.write_bytes(own)


def test_a_cluster_waits_out_a_lease_that_is_longer_than_its_own(make_cluster):
    cluster = make_cluster(config={"node-lease": 45}, size=(1, 2))
    (replica,), box = cluster.replicas, start_counting(cluster)
    node, log = cluster.node_of(box), cluster.folder(box) / "processes"

    def written():
        return sum(path.stat().st_size for path in log.glob("**/*"))

    node.connect(False)
    change_setting(replica, "node-lease = 45", "node-lease = 6")
    replica.kill()
    replica.start()
    wait_until(lambda: "its operations are taken over" in cluster.log(), "a takeover")
    # This start finds no row of the replica that gave the long lease.
    replica.kill()
    replica.start()
    wait_until(cluster.ready, "the replica")
    await_state(cluster, box, "failed", "node_lost")
    frozen_at = written()
    time.sleep(1)
    assert written() == frozen_at
    node.connect(True)
    await_state(cluster, box, "running")
    assert_counts_on(cluster, box)


def test_a_cluster_lets_others_pass_one_that_waits_for_its_own_node(make_cluster):
    cluster = make_cluster(config={"max-sandboxes": 1}, size=(1, 2))
    api = cluster.api
    volume = cluster.berth("volume", "create", "data", "--size", 64).stdout.strip()
    pinned = cluster.berth("create", "--volume", f"{volume}:/data").stdout.strip()
    api.act(pinned, "suspend")
    boxes = [api.create(wait_for_room="1m") for _ in range(2)]
    rival, other = sorted(
        boxes, key=lambda box: cluster.node_of(box) is not cluster.node_of(pinned)
    )

    wake = api.post(f"/v1/sandboxes/{pinned}:wake", {"wait_for_room": "5m"})
    behind = api.post("/v1/sandboxes", {"template": "base", "wait_for_room": "1m"})
    await_state(cluster, behind["sandbox_id"], "creating", "waiting_for_room")
    api.delete(other)
    assert api.wait(behind)["state"] == "succeeded"
    assert not api.get(f"/v1/operations/{wake['operation_id']}")["completed_at"]
    api.delete(rival)
    assert api.wait(wake)["state"] == "succeeded"


def test_a_cluster_reaches_a_node_at_its_other_address(make_cluster):
    cluster = make_cluster(config={"node-lease": 12, "max-sandboxes": 5}, size=(1, 1), start=False)
    api, (replica,), (node,) = cluster.api, cluster.replicas, cluster.nodes
    addresses = [f"{node.address.rpartition('.')[0]}.{last}" for last in (201, 202)]
    for address in addresses:
        node.namespace.ip("address", "add", f"{address}/32", "dev", "eth0")
    change_setting(node, f"listen = {node.address}", "listen = 0.0.0.0")
    change_setting(replica, node.address, f"{addresses[0]}:7420\nnode = {addresses[1]}")
    cluster.start()
    box = start_counting(cluster)

    def losses():
        return cluster.log().count("follow the node at")

    # One fails while it is in use, whether calls stay at an address or go to the one that is back.
    for address in addresses[0], addresses[0], addresses[1]:
        before = losses()
        node.namespace.ip("address", "del", f"{address}/32", "dev", "eth0")
        assert api.request("GET", f"/v1/sandboxes/{box}/processes").ok
        wait_until(lambda before=before: losses() > before, "the watcher")
        assert_counts_on(cluster, box)
        node.namespace.ip("address", "add", f"{address}/32", "dev", "eth0")
        # The next attempt to connect may wait for one that is under way to time out.
        time.sleep(scaled(6))
    assert api.get("/v1/server")["max_sandboxes"] == 5


def test_a_cluster_collects_on_its_nodes_while_the_bucket_is_damaged(make_cluster):
    cluster = make_cluster(size=(1, 1))
    garbage = cluster.nodes[0].home / "node/assets" / ("0" * 64)
    garbage.touch()
    name = f"{cluster.prefix}/catalog/templates/default/bad/latest.json"
    assert cluster.services.bucket.request("PUT", name, b"damaged").ok
    assert "bad/latest.json" in cluster.api.request("POST", "/v1/storage:collect").text
    assert not garbage.exists()
