"""A database that is older than its cluster costs no sandbox, snapshot or volume."""

import json
import time
import uuid

import pytest
from harness import scaled, wait_until
from harness.bucket import PORT
from harness.cluster import change_setting, drain, keys_of
from harness.counting import await_state, await_stored
from harness.meter import meter_before
from harness.node import Node

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class Backup:
    """Of the cluster's database, as it is now."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, f"backup_{uuid.uuid4().hex}"
        self.live = cluster.database.rpartition("/")[2]
        cluster.replicas[0].kill()
        self._copy(self.live, self.name)
        cluster.start()

    def _copy(self, source, name):
        self.cluster.services.postgres.sql(f"CREATE DATABASE {name} TEMPLATE {source}")

    def restore(self, restarts=True, without=None):
        if restarts:
            self.cluster.replicas[0].kill()
        self.cluster.services.postgres.sql(f"DROP DATABASE {self.live} WITH (FORCE)")
        self._copy(self.name, self.live)
        if without:
            self.cluster.replicas[0].start()
            wait_until(self.cluster.ready, "the replica")
        else:
            self.cluster.start()


@pytest.fixture
def make(make_cluster):
    """A cluster with a `collect` that takes all in the bucket for old."""

    def make(nodes):
        cluster = make_cluster(size=(1, nodes), start=False)
        meter = meter_before(cluster.services.bucket)
        for node in cluster.nodes:
            change_setting(node, f":{PORT}/", f":{meter.server_address[1]}/")

        def collect():
            meter.years_ahead = 1
            cluster.api.post("/v1/storage:collect")
            meter.years_ahead = 0

        cluster.collect = collect
        return cluster.start()

    return make


def states_of(cluster, box):
    """The ids of those in the bucket."""
    return {key.split("/")[-1][:36] for key in keys_of(cluster, box) if key.endswith(".json")}


def orphans(cluster):
    return json.loads(cluster.berth("orphan", "ls", "--json").stdout)


def note(cluster, box, word=None):
    """In memory, so it also shows that the guest was not booted again."""
    write = f"echo {word} >/dev/shm/note; " if word else ""
    return cluster.api.output(box, f"{write}cat /dev/shm/note").strip()


def store(cluster, box):
    """Gives the id of the new state."""
    before = states_of(cluster, box)
    cluster.api.act(box, "suspend")
    await_stored(cluster, f"/v1/sandboxes/{box}")
    (state,) = states_of(cluster, box) - before
    return state


def test_a_sandbox_that_has_moved_since_the_backup_is_kept(make):
    cluster = make(nodes=2)
    api, box = cluster.api, cluster.api.create(name="mover")
    first, backup = cluster.node_of(box), Backup(cluster)
    drain(cluster, first)
    wait_until(lambda: cluster.node_of(box) is not first, "the move")
    await_state(cluster, box, "running")
    note(cluster, box, "newest")
    (on_its_way,) = states_of(cluster, box)

    backup.restore()
    failed = await_state(cluster, box, "failed", "sandbox_lost")
    (newest,) = wait_until(lambda: states_of(cluster, box) - {on_its_way}, "its only copy")
    wait_until(lambda: not cluster.find("node/orphans/*"), "the upload to end")
    cluster.collect()
    assert "berth orphan ls" in failed["state_message"]
    assert [(each["id"], each["kind"], each["name"]) for each in orphans(cluster)] == [
        (newest, "state", "mover"),
        (on_its_way, "state", "mover"),
    ]
    checked = cluster.berth("check", check=False)
    assert checked.returncode == 1 and newest in checked.stdout

    cluster.berth("orphan", "restore", newest[-12:])
    await_state(cluster, box, "suspended", "recovered")
    api.act(box, "wake")
    assert note(cluster, box) == "newest"
    cluster.berth("orphan", "rm", on_its_way[-12:])
    assert not orphans(cluster) and states_of(cluster, box) == {newest}
    assert api.request("DELETE", f"/v1/orphans/{newest}").status_code == 404


def test_the_bucket_keeps_a_state_that_the_database_has_missed(make):
    cluster = make(nodes=2)
    api, box = cluster.api, cluster.api.create()
    note(cluster, box, "old")
    store(cluster, box)
    first, backup = cluster.node_of(box), Backup(cluster)
    drain(cluster, first)
    api.act(box, "wake")
    note(cluster, box, "missed")
    missed = store(cluster, box)

    backup.restore()
    api.act(box, "wake")
    assert note(cluster, box) == "old"
    note(cluster, box, "other")
    other = store(cluster, box)
    cluster.collect()
    assert states_of(cluster, box) == {missed, other}
    assert [each["id"] for each in orphans(cluster)] == [missed]

    api.act(box, "wake")
    assert "suspend it first" in cluster.berth("orphan", "restore", missed, check=False).stderr
    present = store(cluster, box)
    for wanted, word in (missed, "missed"), (present, "other"):
        cluster.berth("orphan", "restore", wanted)
        cluster.collect()
        assert [each["id"] for each in orphans(cluster)] == [present]
        api.act(box, "wake")
        assert note(cluster, box) == word
        present = store(cluster, box)

    api.delete(box)
    cluster.collect()
    assert not orphans(cluster) and not keys_of(cluster, box)


def test_a_later_state_is_listed_though_the_one_in_the_backup_is_gone(make):
    cluster = make(nodes=2)
    api, box = cluster.api, cluster.api.create()
    store(cluster, box)
    first, backup = cluster.node_of(box), Backup(cluster)
    drain(cluster, first)
    api.act(box, "wake")
    note(cluster, box, "later")
    later, second = store(cluster, box), cluster.node_of(box)
    cluster.collect()

    second.kill()
    backup.restore(without=second)
    cluster.start()
    wait_until(lambda: [each["id"] for each in orphans(cluster)] == [later], "the orphan", 20)
    cluster.berth("orphan", "restore", later)
    api.act(box, "wake")
    assert note(cluster, box) == "later"


def test_operations_that_the_backup_has_as_unfinished_destroy_nothing(make):
    cluster = make(nodes=1)
    api, box = cluster.api, cluster.api.create()
    snapshot = api.snapshot(box)
    (child,) = api.fork(snapshot)
    api.act(box, "rollback", snapshot_name=snapshot)
    backup = Backup(cluster)
    api.act(box, "rollback", snapshot_name=snapshot)
    note(cluster, box, "later")
    # The fork cannot be repeated, since its sandbox no longer wakes.
    api.act(child, "suspend")
    (cluster.folder(child) / "saved/state").write_bytes(b"")
    unfinished = f"kind = 'rollback' OR (kind = 'create' AND sandbox = '{child[4:]}')"
    reopen = f"UPDATE operations SET state = 'queued', completed_at = NULL WHERE {unfinished}"
    cluster.services.postgres.sql(reopen, backup.name)
    time.sleep(scaled(8))

    backup.restore()
    count = "SELECT COUNT(*) FROM operations WHERE completed_at IS NULL"
    wait_until(lambda: cluster.services.postgres.sql(count, backup.live).strip() == "0")
    assert note(cluster, box) == "later"
    assert api.sandbox(child)["state"] == "failed" and cluster.find(f"node/sandboxes/{child[4:]}")


def test_a_sandbox_that_has_run_on_its_node_since_the_backup_goes_on_from_there(make):
    cluster = make(nodes=2)
    api, box = cluster.api, cluster.api.create()
    note(cluster, box, "old")
    store(cluster, box)
    backup = Backup(cluster)
    api.act(box, "wake")
    note(cluster, box, "new")
    store(cluster, box)

    backup.restore()
    await_stored(cluster, f"/v1/sandboxes/{box}")
    drain(cluster, cluster.node_of(box))
    api.act(box, "wake")
    assert note(cluster, box) == "new"
    cluster.collect()
    assert not orphans(cluster) and len(states_of(cluster, box)) == 1


@pytest.mark.parametrize("how", ["restart", "failover", "new nodes"])
def test_a_timeout_that_was_extended_since_the_backup_deletes_nothing(make, how):
    cluster = make(nodes=1)
    api, box = cluster.api, cluster.api.create(idle_timeout="1h", idle_action="delete")
    note(cluster, box, "kept")
    backup = Backup(cluster)
    # As if the backup had a timeout that has run out by now.
    shorten = "UPDATE sandboxes SET idle = REPLACE(idle, '3600000', '1000'), idle_due_at = 1"
    cluster.services.postgres.sql(shorten, backup.name)
    # A node hears of the database's progress every 3 seconds.
    time.sleep(scaled(8))
    if how == "new nodes":
        bucket = cluster.services.bucket

        def stored():
            keys = (key for key in bucket.keys("") if key.endswith("heartbeat.json"))
            return [bucket.request("GET", key).content for key in keys]

        before = stored()
        wait_until(lambda: stored() != before, "the next copy of the heartbeat")
        for host in cluster.hosts():
            host.kill()
        (cluster.home / "node/heartbeat.json").unlink()

    backup.restore(how != "failover")
    await_state(cluster, box, "suspended", "idle")
    api.post(f"/v1/sandboxes/{box}:set_timeout", {"timeout": "1h"})
    api.act(box, "wake")
    assert note(cluster, box) == "kept"

    # The control: a sandbox that is made afterwards is deleted as it asks.
    api.create(idle_timeout="1s", idle_action="delete")
    wait_until(lambda: len(api.sandboxes()) == 1, "the timeout")


def test_what_the_database_does_not_know_can_be_restored_or_deleted(make):
    cluster = make(nodes=1)
    api, backup = cluster.api, Backup(cluster)
    for name in "data", "spare":
        cluster.berth("volume", "create", name, "--size", 64)
    pinned = cluster.berth("create", "--volume", "data:/data", "--allow", "a.test").stdout.strip()
    api.output(pinned, "echo volume >/data/note")
    stored, unwanted = api.create(), api.create()
    note(cluster, stored, "stored")
    snapshot, dropped = api.snapshot(stored), api.snapshot(unwanted)
    for each in snapshot, dropped:
        await_stored(cluster, f"/v1/snapshots/{each}")
    state = store(cluster, stored)
    store(cluster, unwanted)

    def bare(thing):
        return thing.rpartition("_")[2]

    backup.restore()
    # Now only the bucket has these two.
    node = Node(cluster.home)
    node.call("sandbox.delete", sandbox=bare(stored))
    node.call("snapshot.delete", snapshot=bare(snapshot))
    cluster.collect()
    listed = {each["id"]: each["kind"] for each in orphans(cluster)}
    volumes = [each for each, kind in listed.items() if kind == "volume"]
    assert len(volumes) == 2 and listed == dict.fromkeys(volumes, "volume") | {
        state: "state",
        bare(pinned): "sandbox",
        bare(unwanted): "sandbox",
        bare(snapshot): "snapshot",
        bare(dropped): "snapshot",
    }
    spare, volume = volumes

    refusal = cluster.berth("orphan", "restore", bare(pinned), check=False)
    assert "restore its volumes first" in refusal.stderr
    cluster.berth("orphan", "restore", volume, bare(pinned), state, bare(snapshot))
    cluster.berth("orphan", "rm", spare, bare(unwanted), bare(dropped))
    assert not orphans(cluster) and not keys_of(cluster, unwanted) and not keys_of(cluster, dropped)
    assert not cluster.folder(unwanted).exists() and len(cluster.find("node/volumes/*")) == 1

    for each in pinned, stored:
        api.act(each, "wake")
    assert api.output(pinned, "cat /data/note") == "volume\n"
    assert json.loads((cluster.folder(pinned) / "sandbox.json").read_text())["rules"] == []
    assert [note(cluster, each) for each in (stored, *api.fork(snapshot))] == ["stored"] * 2
    await_stored(cluster, f"/v1/snapshots/{snapshot}")
    cluster.berth("check")


def test_a_drain_fails_for_a_node_that_has_the_only_copy_of_an_orphan(make):
    cluster = make(nodes=2)
    backup = Backup(cluster)
    node = cluster.node_of(cluster.api.create())
    backup.restore()
    assert "only copy" in cluster.berth("node", "drain", node.id, check=False).stderr
    cluster.berth("orphan", "rm", orphans(cluster)[0]["id"])
    cluster.berth("node", "drain", node.id)
