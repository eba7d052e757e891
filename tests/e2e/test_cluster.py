"""Two replicas and three nodes, on real PostgreSQL and S3."""

import itertools
import shutil
import signal
from urllib.parse import urlsplit

import pytest
from harness import wait_until
from harness.cluster import keys_of
from harness.counting import assert_counts_on, await_state, await_stored, lines_of, start_counting
from harness.images import layer, member
from harness.processes import processes_of

pytestmark = pytest.mark.slow


def test_a_sandbox_wakes_on_another_node_after_its_own_is_gone(make_cluster):
    cluster = make_cluster(config={"node-lease": 12})
    api = cluster.api
    cluster.berth("secret", "set", "KEY", "--host", "a.test", input="a-value-that-is-long")
    box = start_counting(cluster, secrets=["KEY"])
    api.output(box, "echo memory >/dev/shm/note; echo disk >/note")
    assert api.sandbox(box)["stored_in"] == "node"
    api.act(box, "suspend")
    await_stored(cluster, f"/v1/sandboxes/{box}")
    first, seen = cluster.node_of(box), lines_of(cluster, box)

    first.power_off()
    shutil.rmtree(first.home / "node")
    assert wait_until(lambda: cluster.berth("ps", box, check=False).returncode == 0)
    assert lines_of(cluster, box) == seen
    api.act(box, "wake")
    assert cluster.node_of(box) is not first
    assert api.sandbox(box)["stored_in"] == "node"
    assert api.output(box, "cat /dev/shm/note /note") == "memory\ndisk\n"
    assert api.output(box, "printenv KEY").strip()
    assert_counts_on(cluster, box)

    # With an empty disk it is a new node, and gets the kernel and the template from the bucket.
    old_id = first.id
    del first.id
    cluster.start()
    for node in set(cluster.nodes) - {first}:
        cluster.berth("node", "drain", node.id)
    wait_until(lambda: cluster.node_of(box) is first, "the move")
    await_state(cluster, box, "running")
    assert_counts_on(cluster, box)
    wait_until(lambda: api.get(f"/v1/nodes/{old_id}")["status"] == "lost", "the old id to be lost")
    cluster.berth("node", "rm", old_id)
    assert len(cluster.berth("node", "ls").stdout.splitlines()) == 4


def test_a_cluster_drains_a_node_under_an_attached_client(make_cluster):
    cluster = make_cluster()
    api = cluster.api
    volume = cluster.berth("volume", "create", "data", "--size", 64).stdout.strip()
    pinned = cluster.berth("create", "--volume", f"{volume}:/data").stdout.strip()
    node = cluster.node_of(pinned)
    others = [other for other in cluster.nodes if other is not node]
    for other in others:
        cluster.berth("node", "drain", other.id)
    assert "no other node" in cluster.berth("node", "drain", node.id, check=False).stderr
    wait_until(lambda: cluster.node_of(api.create()) is node)
    box = api.create()
    snapshot = api.snapshot(box)
    script = "for i in $(seq 100); do echo $i; sleep 0.1; done"
    client = cluster.spawn("exec", box, "--", "sh", "-c", script, text=True)
    assert client.stdout.readline() == "1\n", client.stderr.read()
    for other in others:
        cluster.berth("node", "resume", other.id)

    drained = cluster.berth("node", "drain", node.id, check=False)
    assert "1 volumes stay" in drained.stderr
    lines = client.stdout.read().split()
    assert client.wait() == 0, client.stderr.read()
    assert lines == [str(number) for number in range(2, 101)]
    assert cluster.node_of(box) is not node
    assert not (node.home / "node/sandboxes" / box.removeprefix("sbx_")).exists()
    assert (cluster.node_of(pinned), api.sandbox(pinned)["state"]) == (node, "running")

    node.kill()
    (fork,) = api.fork(snapshot)
    api.output(box, "touch /new")
    assert "/new" in cluster.berth("diff", snapshot, box).stdout
    api.act(box, "rollback", snapshot_name=snapshot)
    assert [api.run(each, "test -e /new").exit_code for each in (box, fork)] == [1, 1]


def test_a_cluster_fences_a_node_that_is_cut_off(make_cluster):
    cluster = make_cluster(config={"node-lease": 6}, size=(2, 2))
    api = cluster.api
    cluster.berth("node", "drain", cluster.nodes[1].id)
    wait_until(lambda: cluster.node_of(api.create()) is cluster.nodes[0])
    moved, waited, doomed = (start_counting(cluster) for _ in range(3))
    cluster.berth("node", "resume", cluster.nodes[1].id)
    api.output(moved, "touch /early")
    await_stored(cluster, f"/v1/snapshots/{api.snapshot(moved)}")
    api.output(moved, "touch /late")
    node, old_folder = cluster.nodes[0], cluster.folder(moved)

    node.connect(False)
    too_early = api.post(f"/v1/sandboxes/{moved}:start")
    assert api.wait(too_early)["terminal_error"]["reason"] == "node_lost"
    assert (
        "`berth start` takes it back"
        in await_state(cluster, moved, "failed", "node_lost")["state_message"]
    )
    written = [path.stat().st_mtime_ns for path in old_folder.glob("processes/**/*")]
    assert "no state in the bucket" in cluster.berth("start", waited, check=False).stderr
    api.delete(doomed)
    api.act(moved, "start")
    assert " s old" in await_state(cluster, moved, "running", "recovered")["state_message"]
    assert api.output(moved, "ls /early /late; true") == "/early\n"
    assert [path.stat().st_mtime_ns for path in old_folder.glob("processes/**/*")] == written

    api.post("/v1/storage:collect")
    node.connect(True)
    await_state(cluster, waited, "running")
    assert_counts_on(cluster, waited)
    assert not old_folder.exists()
    assert not cluster.folder(doomed).exists()

    # What it did after its snapshot was never given up by anybody.
    wait_until(lambda: keys_of(cluster, moved), "the returned node's state to reach the bucket")
    wait_until(lambda: not any(node.home.glob("node/orphans/*")), "the upload to end")
    (orphan,) = api.get("/v1/orphans")["data"]
    api.act(moved, "suspend")
    cluster.berth("orphan", "restore", orphan["id"])
    api.act(moved, "wake")
    assert api.output(moved, "ls /early /late") == "/early\n/late\n"
    assert_counts_on(cluster, moved)


def test_a_cluster_takes_over_the_work_of_a_replica_that_stalls(make_cluster):
    cluster = make_cluster(config={"node-lease": 9}, size=(2, 1))
    box = start_counting(cluster)
    (first, second), keeper = cluster.replicas, cluster.keeper(box)
    keeper.kill(signal.SIGSTOP)
    suspend = first.api.post(f"/v1/sandboxes/{box}:suspend")
    wake = second.api.post(f"/v1/sandboxes/{box}:wake")
    (stalled,) = first.children()
    stalled.kill(signal.SIGSTOP)
    keeper.kill(signal.SIGCONT)
    try:
        assert [second.api.wait(handle)["state"] for handle in (suspend, wake)] == ["succeeded"] * 2
    finally:
        stalled.kill(signal.SIGCONT)
    wait_until(lambda: "begins anew" in cluster.log(), "the replica to notice")
    events = first.api.get(f"/v1/operations/{suspend['operation_id']}/events")["data"]
    assert [event["event_type"] for event in events].count("operation.completed") == 1
    assert first.api.sandbox(box)["state"] == "running"
    assert_counts_on(cluster, box)


def test_a_cluster_loses_nothing_as_each_part_is_rolled(make_cluster):
    cluster = make_cluster(config={"max-sandboxes": 2}, size=(2, 2))
    boxes = [start_counting(cluster) for _ in range(4)]
    # A replica that has yet to hear that the nodes are full finds it out from them.
    while (refused := cluster.api.request("POST", "/v1/sandboxes", json={"template": "base"})).ok:
        assert cluster.api.wait(refused.json())["state"] == "failed"
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    cluster.api.delete(boxes.pop())
    for node in cluster.nodes:
        node.berth("node", "leave")
        node.power_off()
        cluster.start()
        for box in boxes:
            await_state(cluster, box, "running")
    for replica in cluster.replicas:
        replica.kill()
        cluster.start()
    for box in boxes:
        assert_counts_on(cluster, box)


def test_a_home_moves_into_a_cluster(make_server, make_cluster):
    old = make_server()
    old.berth("secret", "set", "KEY", "--host", "a.test", input="a-value-that-is-long")
    old.berth("template", "tag", "base", "mine")
    box = start_counting(old, secrets=["KEY"])
    snapshot = old.api.snapshot(box)
    old.berth("shutdown", "--wake-later")
    wait_until(lambda: not processes_of(old.home))

    cluster = make_cluster(size=(1, 2), start=False)
    first, second = cluster.nodes
    shutil.rmtree(first.home)
    old.home.rename(first.home)
    shutil.rmtree(second.home / "node")
    key = [("secret-key", cluster.scratch / "secret.key")]
    # The usual prefix has images from earlier tests, which another key has encrypted.
    key.append(("bucket", cluster.services.bucket.settings("moved-in")["bucket"]))
    shutil.copy(first.home / "node/secret.key", key[0][1])
    # The API's account cannot read this file.
    password, passfile = urlsplit(cluster.database).password, cluster.scratch / "pgpass"
    passfile.touch(0o600)
    passfile.write_text(f"*:*:*:*:{password}\n")
    database = cluster.database.replace(f":{password}@", "@") + f"?passfile={passfile}"
    first.configure([*cluster.node_settings, *key, ("database", database)])
    second.configure([*cluster.node_settings, *key])
    first.start()
    wait_until(first.has_started)
    first.berth("cluster", "move-in")

    cluster.start()
    await_state(cluster, box, "running")
    cluster.berth("node", "drain", first.id)
    first.power_off()
    await_state(cluster, box, "running")
    assert_counts_on(cluster, box)
    assert cluster.api.output(cluster.api.fork(snapshot)[0], "printenv KEY").strip()
    assert cluster.berth("run", "--template", "mine", "--", "echo", "hi").stdout == "hi\n"
    assert "does not open" not in cluster.log()


def test_a_cluster_serves_each_step_of_a_build_or_a_watch_at_any_replica(make_cluster):
    cluster = make_cluster(size=(2, 1))
    turns = itertools.cycle(replica.api for replica in cluster.replicas)
    build = next(turns).post("/v3/templates", {"name": "mine"})["buildID"]
    offer = urlsplit(next(turns).get("/templates/mine/files/abc")["url"])
    files = layer(member("note", b"copied"))
    next(turns).checked("PUT", f"{offer.path}?{offer.query}", data=files)
    assert next(turns).get("/templates/mine/files/abc")["present"]
    next(turns)
    steps = [{"type": "COPY", "args": ["note", "/note"], "filesHash": "abc"}]
    next(turns).post(f"/v2/templates/mine/builds/{build}", {"fromTemplate": "base", "steps": steps})
    status, other = f"/templates/mine/builds/{build}/status", next(turns)
    wait_until(lambda: other.get(status)["status"] != "building", "the build", 120)
    assert other.get(status)["status"] == "ready", other.get(status)

    made = next(turns).post("/sandboxes", {"templateID": "mine", "secure": True})
    box = cluster.api.sandboxes()[0]["id"]
    assert cluster.api.output(box, "cat /note") == "copied"
    headers = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49983"}
    headers["X-Access-Token"] = made["envdAccessToken"]

    def ask(call, body):
        path = f"/filesystem.Filesystem/{call}"
        return next(turns).request("POST", path, json=body, headers=headers)

    watcher = ask("CreateWatcher", {"path": "/tmp"}).json()
    for name in "ab":
        cluster.api.output(box, f"mkdir /tmp/{name}")
        assert [each["name"] for each in ask("GetWatcherEvents", watcher).json()["events"]] == [
            name
        ]
    assert [ask("RemoveWatcher", watcher).status_code for _ in range(2)] == [200, 404]
