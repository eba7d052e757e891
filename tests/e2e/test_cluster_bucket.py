"""Nodes that share a real S3 server, called as control would call them."""

import contextlib
import errno
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from harness.bucket import TLS_PORT
from harness.members import HOUR_MS, MIB, PREFIX, import_template, new_id, open_members, refused
from harness.node import NodeError
from harness.sites import Handler, Site

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with open_members(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.one = cluster.member(set_up=True, pool=1)
        cluster.two = cluster.member()
        yield cluster


@pytest.fixture
def cluster(shared):
    """`one` was set up, and `two` began with an empty home."""
    yield shared
    if shared.bucket.process.poll() is not None:
        shared.bucket.start()
    for extra in shared.members[2:]:
        shared.remove(extra)
    for each in shared.members:
        each.clear()


def test_a_sandbox_wakes_on_another_node_after_its_home_is_gone(cluster):
    first, two = cluster.member(set_up=True), cluster.two
    site = cluster.bucket.namespace.serve(
        lambda *given: Site(*given, certificate=cluster.authority.issue("api.test")),
        ("127.0.0.1", 443),
        Handler,
    )
    sandbox, process = first.create(), new_id()
    # The refusal comes over TLS, so curl shows it only if it trusts the gateway's certificate.
    ask = "curl -s -o /dev/null -w '%{http_code}' https://api.test/"
    rules = [{"action": "allow", "to": "api.test", "port": 443, "path": "/open"}]
    first.call("sandbox.set_policy", sandbox=sandbox, rules=rules)
    assert first.run(sandbox, ask) == "403"
    script = "word=memory; echo before; until [ -e /go ]; do sleep 0.1; done; echo $word"
    first.call("process.start", sandbox=sandbox, process=process, argv=["sh", "-c", script])
    wait_until(lambda: first.output(sandbox, process))
    with refused("wrong_state"):
        first.call("sandbox.store", sandbox=sandbox)

    status = first.call("sandbox.suspend", sandbox=sandbox)
    log = first.call("network.log", sandbox=sandbox, limit=100)["entries"]
    stored = first.call("sandbox.store", sandbox=sandbox)
    assert stored["revision"] == status["revision"]
    assert stored["host_class"] == two.call("node.info")["host_class"]
    assert MIB < stored["bytes"] < 200 * MIB
    cluster.remove(first)
    assert not first.home.exists()

    # As on a node with another build of QEMU.
    shutil.rmtree(two.home / "node/engines")
    fetched = two.call("sandbox.fetch", sandbox=sandbox, key=stored["key"])
    assert fetched["state"] == "suspended"
    two.meter.requests.clear()
    assert two.call("sandbox.fetch", sandbox=sandbox, key=stored["key"]) == fetched
    assert not [line for line in two.meter.requests if sandbox in line]
    assert two.output(sandbox, process) == "before\n"
    assert log and two.call("network.log", sandbox=sandbox, limit=100)["entries"] == log

    for _ in range(2):
        two.call("sandbox.wake", sandbox=sandbox)
        assert two.run(sandbox, f"ls /go 2>/dev/null; touch /go; {ask}") == "403"
        assert two.output(sandbox, process, follow=True) == "before\nmemory\n"
        assert two.call("sandbox.fetch", sandbox=sandbox, key=stored["key"])["state"] == "suspended"
    assert not site.seen

    with refused("state_not_found"):
        two.call("sandbox.fetch", sandbox=sandbox, key=f"sandboxes/{sandbox}/{new_id()}")
    with pytest.raises(NodeError, match="a store of this sandbox"):
        two.call("sandbox.fetch", sandbox=new_id(), key=stored["key"])

    manifest = two.server.folder(sandbox) / "saved/manifest.json"
    manifest.write_text(manifest.read_text().replace("Westmere", "Another"))
    with refused("wrong_host"):
        two.call("sandbox.wake", sandbox=sandbox)


def test_a_snapshot_serves_on_another_node_and_is_evicted_there(cluster):
    one, two = cluster.one, cluster.two
    parent, snapshot, local = one.create(), new_id(), new_id()
    one.run(parent, "echo disk >/note; echo memory >/dev/shm/note")
    one.call("snapshot.create", sandbox=parent, snapshot=snapshot)
    with refused("snapshot_not_found"):
        two.create(snapshot=snapshot)
    stored = one.call("snapshot.store", snapshot=snapshot)
    objects = cluster.keys(f"snapshots/{snapshot}/")
    assert one.call("snapshot.store", snapshot=snapshot) == stored
    assert cluster.keys(f"snapshots/{snapshot}/") == objects
    one.call("snapshot.delete", snapshot=snapshot)

    two.meter.requests.clear()
    with ThreadPoolExecutor() as pool:
        forks = list(pool.map(lambda _: two.create(snapshot=snapshot), range(3)))
    assert len([line for line in two.meter.requests if snapshot in line and ".json" in line]) == 1
    assert two.run(forks[0], "cat /note /dev/shm/note") == "disk\nmemory\n"

    def after_eviction(**arguments):
        two.call("node.collect", **arguments)
        return sorted(two.call("snapshot.list")["snapshots"])

    two.call("snapshot.create", sandbox=forks[0], snapshot=local)
    assert after_eviction(unused_ms=0) == sorted([snapshot, local])
    for fork in forks:
        two.call("sandbox.delete", sandbox=fork)
    assert after_eviction() == sorted([snapshot, local])
    assert after_eviction(unused_ms=0) == [local]
    assert two.frames("file.read", snapshot=snapshot, path="/note") == [b"disk\n"]

    two.call("snapshot.delete", snapshot=snapshot)
    arguments = {"sandbox": parent, "snapshot": snapshot, "hostname": "again", "rules": []}
    status = two.call("sandbox.fetch", **arguments)
    assert status["state"] == "suspended" and two.call("sandbox.fetch", **arguments) == status
    two.call("sandbox.wake", sandbox=parent)
    assert two.run(parent, "hostname; cat /note /dev/shm/note") == "again\ndisk\nmemory\n"

    two.run(parent, "echo later >/note")
    two.call("snapshot.delete", snapshot=snapshot)
    sides = {"from": {"snapshot": snapshot}, "to": {"sandbox": parent}}
    [frame] = two.frames("review.diff", **sides, path="/note")
    assert [change["change"] for change in frame["changes"]] == ["changed"]
    two.call("snapshot.delete", snapshot=snapshot)
    two.call("sandbox.rollback", sandbox=parent, snapshot=snapshot, operation=new_id())
    assert two.run(parent, "cat /note") == "disk\n"


def test_a_template_of_one_node_works_on_all(cluster, tmp_path):
    one, two = cluster.one, cluster.two
    with refused("template_not_found"):
        two.call("template.find", reference="tiny")
    first = import_template(one, tmp_path, "tiny", "first")
    assert two.call("template.find", reference="tiny") == first
    assert first["digest"] in one.call("node.info")["templates"]
    assert first["digest"] not in two.call("node.info")["templates"]
    sandbox = two.create("tiny")
    assert two.run(sandbox, "cat /word") == "first"
    assert first["digest"] in two.call("node.info")["templates"]

    second = import_template(one, tmp_path, "tiny", "second")
    assert two.call("template.find", reference="tiny", fresh=True) == second != first
    assert two.call("template.find", reference=f"tiny@{first['digest']}") == first
    assert second in two.call("template.list")["templates"]

    image = two.home / "node/assets" / first["image"]
    two.call("node.collect", unused_ms=0)
    assert image.exists()
    two.call("sandbox.delete", sandbox=sandbox)
    two.call("sandbox.delete", sandbox=two.create(f"tiny@{first['digest']}"))
    two.call("node.collect")
    assert image.exists()
    two.call("node.collect", unused_ms=0)
    assert not image.exists()

    one.call("template.find", reference="tiny", fresh=True)
    two.call("template.delete", name="tiny")
    time.sleep(2)
    with refused("template_not_found"):
        one.call("template.find", reference="tiny")

    one.call("bucket.collect", keys=[], snapshots=[], older_than_ms=HOUR_MS)
    assert cluster.keys(f"assets/{second['image']}/")
    one.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)
    assert not cluster.keys(f"assets/{second['image']}/")


def test_a_pooled_create_asks_the_bucket_nothing(cluster):
    one = cluster.one
    base = one.call("template.find", reference="base", fresh=True)
    wait_until(lambda: one.call("node.info")["pool_ready"], "the pool", 180)
    assert one.meter.requests
    time.sleep(2.5)
    one.meter.requests.clear()
    one.call("sandbox.create", sandbox=new_id(), template=f"base@{base['digest']}", rules=[])
    assert not one.meter.requests

    began = time.monotonic()
    for _ in range(20):
        one.call("template.find", reference="base")
    assert 1 <= len(one.meter.requests) <= 1 + (time.monotonic() - began) / 2


def test_a_catalog_of_several_pages_is_read_whole(cluster):
    strays = [f"{PREFIX}catalog/a-stray-{number}" for number in range(1010)]
    assert all(cluster.bucket.request("PUT", key, b"x").ok for key in strays)
    cluster.two.meter.requests.clear()
    assert cluster.two.call("template.find", reference="base", fresh=True)
    assert any("continuation-token" in line for line in cluster.two.meter.requests)
    cluster.two.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)
    assert len(cluster.keys("catalog/a-stray-1009")) == 1
    assert all(cluster.bucket.request("DELETE", key).ok for key in strays)


def test_nodes_that_make_an_authority_at_once_agree(cluster):
    def authority_of(node, project):
        """A create that fails on its first step after the authority."""
        with refused("no_capacity"):
            node.create(project=project, memory_mib=512 * 1024)
        return {p.name: p.read_text() for p in node.home.glob("node/mirror/authorities/*")}

    with ThreadPoolExecutor() as pool:
        for number in range(10):
            ours, theirs = pool.map(authority_of, cluster.members, [f"project{number}"] * 2)
            assert ours == theirs and len(ours) > number
    key = cluster.keys("catalog/authorities/")[0]
    assert set(json.loads(cluster.bucket.read(PREFIX, key))) == {"format", "sealed"}

    cluster.one.call("project.forget", project="project0")
    assert len(cluster.keys("catalog/authorities/")) == len(ours) - 1


def stalled_store(node, pool, sandbox):
    """Returns once the upload is in its second part."""
    node.call("sandbox.store", sandbox=sandbox)
    node.meter.allowance = 10 * MIB
    store = pool.submit(node.call, "sandbox.store", sandbox=sandbox)
    wait_until(lambda: node.meter.allowance < 0 or store.done())
    assert not store.done()
    return store


def heads(cluster, sandbox):
    return [key for key in cluster.keys(f"sandboxes/{sandbox}/") if key.endswith(".json")]


def test_the_bucket_stops_in_mid_upload(cluster):
    one, two, bucket = cluster.one, cluster.two, cluster.bucket
    sandbox = one.stopped_with(40 * MIB)
    base = two.call("template.find", reference="base")
    with ThreadPoolExecutor() as pool:
        store = stalled_store(one, pool, sandbox)
        bucket.stop()
        one.meter.allowance = float("inf")
        with refused("bucket_unavailable") as failure:
            store.result()
    assert failure.value.code == errno.EAGAIN

    two.server.restart()
    assert two.call("template.find", reference="base") == base
    with refused("bucket_unavailable"):
        two.call("template.find", reference="unheard-of")

    bucket.start()
    assert len(heads(cluster, sandbox)) == 1 and bucket.uploads()
    key = one.call("sandbox.store", sandbox=sandbox)["key"]
    two.call("bucket.collect", keys=[key], snapshots=[], older_than_ms=HOUR_MS)
    assert bucket.uploads()
    two.call("bucket.collect", keys=[key], snapshots=[], older_than_ms=0)
    assert not bucket.uploads()
    assert all(name.startswith(key) for name in cluster.keys("sandboxes/"))

    assert two.call("sandbox.fetch", sandbox=sandbox, key=key)["state"] == "stopped"
    two.call("sandbox.start", sandbox=sandbox)
    assert two.run(sandbox, "cat /note; wc -c </data") == f"kept\n{40 * MIB}\n"


@pytest.mark.parametrize("call", ["sandbox.start", "sandbox.delete"])
def test_a_call_cancels_an_upload(cluster, call):
    one = cluster.one
    sandbox = one.stopped_with(24 * MIB)
    with ThreadPoolExecutor() as pool:
        store = stalled_store(one, pool, sandbox)
        one.call(call, sandbox=sandbox)
        with refused("canceled"):
            store.result()
    assert len(heads(cluster, sandbox)) == 1


def test_collection_spares_what_is_listed_or_under_way(cluster):
    one, two = cluster.one, cluster.two
    parent, kept, dropped = one.create(), new_id(), new_id()
    for snapshot in kept, dropped:
        one.call("snapshot.create", sandbox=parent, snapshot=snapshot)
        size = one.call("snapshot.store", snapshot=snapshot)["bytes"]
    with pytest.raises(NodeError, match="lists of keys"):
        two.call("bucket.collect", keys=[], older_than_ms=0)
    lists = {"keys": [], "snapshots": [kept]}
    assert two.call("bucket.collect", **lists, older_than_ms=HOUR_MS)["freed_bytes"] == 0
    assert two.call("bucket.collect", **lists, older_than_ms=0)["freed_bytes"] > size
    assert {key.split("/")[1] for key in cluster.keys("snapshots/")} == {kept}
    assert cluster.keys("engines/")
    assert two.run(two.create(snapshot=kept), "echo whole") == "whole\n"
    two.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)
    assert not cluster.keys("engines/") and not cluster.keys("snapshots/")

    sandbox = one.stopped_with(24 * MIB)
    with ThreadPoolExecutor() as pool:
        store = stalled_store(one, pool, sandbox)
        two.call("bucket.collect", keys=[], snapshots=[], older_than_ms=HOUR_MS)
        one.meter.allowance = float("inf")
        assert f"{store.result()['key']}.json" in heads(cluster, sandbox)

        store = stalled_store(one, pool, sandbox)
        two.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)
        one.meter.allowance = float("inf")
        with refused("bucket_unavailable"):
            store.result()
    assert not heads(cluster, sandbox)

    # As a collection leaves it that is about to remove the engine.
    one.call("sandbox.store", sandbox=sandbox)
    [head] = [key for key in cluster.keys("engines/") if key.endswith(".json")]
    assert cluster.bucket.request("PUT", PREFIX + head.replace(".json", ".doomed")).ok
    key = one.call("sandbox.store", sandbox=sandbox)["key"]
    two.call("bucket.collect", keys=[key], snapshots=[], older_than_ms=0)
    [fresh] = [key for key in cluster.keys("engines/") if key.endswith(".json")]
    assert fresh != head


def test_a_damaged_object_is_refused_by_name(cluster):
    one, two, bucket = cluster.one, cluster.two, cluster.bucket
    sandbox = one.stopped_with(4 * MIB)
    key = one.call("sandbox.store", sandbox=sandbox)["key"]
    data = bucket.request("GET", f"{PREFIX}{key}.data").content
    middle = len(data) // 2
    flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    for suffix, content in [(".data", flipped), (".data", data[:middle]), (".json", b"{")]:
        assert bucket.request("PUT", PREFIX + key + suffix, content).ok
        with refused("bucket_damaged") as failure:
            two.call("sandbox.fetch", sandbox=sandbox, key=key)
        assert key + suffix in failure.value.text
        assert not any(two.home.glob("node/sandboxes/*")) and not any(two.home.glob("node/pool/*"))

    path = "catalog/templates/default/bad/latest.json"
    bucket.write(PREFIX, path, b'{"format": 1, "image": "../secret.key"}')
    with refused("bucket_damaged") as failure:
        two.call("template.find", reference="bad")
    assert f"{path} is damaged: it is malformed" in failure.value.text
    assert two.call("template.find", reference="base", fresh=True)
    with refused("bucket_damaged"):
        two.call("bucket.collect", keys=[], snapshots=[], older_than_ms=0)
    two.call("template.delete", name="bad")


def test_a_fetch_keeps_what_it_replaces_unless_the_bucket_has_that(cluster):
    one, two = cluster.one, cluster.two
    sandbox = one.create()
    one.call("sandbox.suspend", sandbox=sandbox)
    old = one.call("sandbox.store", sandbox=sandbox)["key"]
    one.call("sandbox.wake", sandbox=sandbox)
    one.run(sandbox, "echo newer >/dev/shm/note")

    def states():
        return {key.removesuffix(".json") for key in heads(cluster, sandbox)}

    one.call("sandbox.fetch", sandbox=sandbox, key=old)
    (orphan,) = wait_until(lambda: states() - {old}, "the newer state to reach the bucket")
    for key in old, orphan:
        two.call("sandbox.fetch", sandbox=sandbox, key=key)
    two.call("sandbox.wake", sandbox=sandbox)
    assert two.run(sandbox, "cat /dev/shm/note") == "newer\n"
    assert states() == {old, orphan} and not two.call("node.inventory")["orphans"]


def test_a_snapshot_that_is_asked_for_again_after_its_sandbox_has_left_is_no_failure(cluster):
    one, snapshot = cluster.one, new_id()
    sandbox = one.create()
    one.call("snapshot.create", sandbox=sandbox, snapshot=snapshot)
    one.call("sandbox.delete", sandbox=sandbox)
    assert one.call("snapshot.create", sandbox=sandbox, snapshot=snapshot)["size_bytes"]
    with refused("sandbox_not_found"):
        one.call("snapshot.create", sandbox=sandbox, snapshot=new_id())


def test_a_sandbox_with_a_volume_is_pinned(cluster):
    one, volume = cluster.one, new_id()
    one.call("volume.create", volume=volume, size_mib=32)
    sandbox = one.create(volumes=[{"volume": volume, "mount": "/data", "read_only": False}])
    one.call("sandbox.suspend", sandbox=sandbox)
    with refused("pinned"):
        one.call("sandbox.store", sandbox=sandbox)


def test_wrong_settings_stop_a_node(cluster, tmp_path):
    (tmp_path / "key").write_text("A" * 43 + "=\n")
    (tmp_path / "pair").write_text(cluster.bucket.credentials.read_text().strip() + "x")
    tls = f"https://localhost:{TLS_PORT}/berth/{PREFIX}"
    for settings, words in [
        ({"secret-key": tmp_path / "key"}, "not the key that the bucket was begun with"),
        ({"secret-key": None}, "a bucket needs secret-key"),
        ({"bucket-credentials": tmp_path / "pair"}, "403 SignatureDoesNotMatch"),
        ({"bucket": tls, "upstream-ca": None}, "certificate"),
    ]:
        server = cluster.member(start=False, **settings).server
        with pytest.raises(AssertionError, match=words):
            server.start()
        assert cluster.bucket.secret not in server.log()


def test_credentials_in_the_environment_stay_in_the_node(cluster):
    settings = {
        "bucket": f"https://localhost:{TLS_PORT}/berth/{PREFIX}",
        "bucket-credentials": None,
    }
    node = cluster.member(set_up=True, env=cluster.bucket.environment(), **settings)
    sealed = cluster.one.call(
        "secret.seal", secret={"name": "A", "value": "long-enough", "hosts": ["api.test"]}
    )
    sandbox = node.create(secrets=[{"name": "A", "attached": True, **sealed}])
    assert node.run(sandbox, "echo $A").strip()

    def knows(process):
        with contextlib.suppress(OSError), open(f"/proc/{process.pid}/environ", "rb") as file:
            return cluster.bucket.secret.encode() in file.read()

    processes = node.server.processes()
    assert node.server.keeper(sandbox) in processes
    assert [p.pid for p in processes if knows(p)] == [node.server.process.pid]


def test_a_lone_home_is_published(cluster, tmp_path):
    lone = cluster.member(set_up=True, **dict.fromkeys(cluster.bucket.settings()))
    with refused("no_bucket"):
        lone.call("node.publish")
    mine = import_template(lone, tmp_path, "moved", "mine")
    lone.server.shutdown()
    with (lone.home / "berth.conf").open("a") as file:
        file.writelines(f"{k} = {v}\n" for k, v in cluster.bucket.settings(PREFIX).items())
    lone.server.start()
    cluster.one.create()

    import_template(cluster.one, tmp_path, "moved", "theirs")
    with refused("conflict") as failure:
        lone.call("node.publish")
    assert "templates/default/moved/latest.json" in failure.value.text
    cluster.one.call("template.delete", name="moved")
    assert lone.call("node.publish")["published"] == ["templates/default/moved/latest.json"]
    assert lone.call("node.publish")["published"] == []
    assert cluster.two.call("template.find", reference="moved", fresh=True) == mine
    assert cluster.keys(f"assets/{mine['image']}/")


def test_setup_gives_an_empty_bucket_its_kernel_and_base(cluster):
    node = cluster.member(set_up=True, prefix="other", start=False)
    node.server.berth("setup", local=True, timeout=600)
    for path in "kernel.json", "templates/default/base/latest.json":
        own = json.loads((node.home / "node" / path).read_text())
        assert json.loads(cluster.bucket.read("other/", f"catalog/{path}")) == own
    assert cluster.bucket.keys(f"other/assets/{own['image']}/")

    other = cluster.member(prefix="other", start=False)
    done = other.server.berth("setup", "--unless-shared", local=True)
    assert "The bucket has a guest kernel and the base template" in done.stderr
