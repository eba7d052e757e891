"""The bucket's owner can neither read a guest nor give a node anything of their own."""

import json
import shutil
import subprocess
from pathlib import Path

import harness.server
import pytest
from harness import wait_until
from harness.bucket_cipher import CHUNK, HEADER, MAGIC, TAG
from harness.members import MIB, PREFIX, import_template, new_id, open_members, refused
from harness.settings import RELEASED

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
PLANTED = {place: f"planted-in-{place}" for place in ("memory", "disk", "output", "env", "image")}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with open_members(tmp_path_factory.mktemp("cluster")) as members:
        yield members


def fill(node, folder):
    """Gives a suspended sandbox, the key of its state, and a snapshot of it."""
    import_template(node, folder, "tiny", PLANTED["image"])
    sandbox, snapshot = node.create("tiny", env={"WORD": PLANTED["env"]}), new_id()
    script = "echo {memory} >/dev/shm/note; echo {disk} >/note; sync; echo {output}"
    assert node.run(sandbox, script.format(**PLANTED)).strip() == PLANTED["output"]
    node.call("sandbox.suspend", sandbox=sandbox)
    node.call("snapshot.create", sandbox=sandbox, snapshot=snapshot)
    node.call("snapshot.store", snapshot=snapshot)
    return sandbox, node.call("sandbox.store", sandbox=sandbox)["key"], snapshot


def objects_of(bucket, prefix):
    return {
        key.removeprefix(prefix): bucket.request("GET", key).content for key in bucket.keys(prefix)
    }


def found_in(objects):
    """What is planted in the objects as they are, or in any zstd frame that may start in one."""
    found = set()
    for data in objects.values():
        starts, texts = [data.find(ZSTD_MAGIC), 0, HEADER], [data]
        for start in {start for start in starts if start >= 0}:
            texts.append(
                subprocess.run(["zstd", "-dcq"], input=data[start:], capture_output=True).stdout
            )
        found |= {
            place for place, word in PLANTED.items() for text in texts if word.encode() in text
        }
    return found


@pytest.fixture(scope="module")
def filled(cluster, tmp_path_factory):
    return fill(cluster.member(set_up=True), tmp_path_factory.mktemp("images"))


def test_a_search_of_the_bucket_finds_nothing_of_a_guest(cluster, filled):
    objects = objects_of(cluster.bucket, PREFIX)
    assert found_in(objects) == set()
    assert [name for name, data in objects.items() if not data.startswith(MAGIC)] == ["bucket.json"]

    # The control: with the key, the same search finds it all.
    own = [name for name in objects if name.startswith("sandboxes/")]
    assert found_in({name: cluster.bucket.read(PREFIX, name) for name in own}) >= {
        "memory",
        "disk",
        "output",
        "env",
    }


def test_a_changed_object_is_refused_by_name(cluster, filled):
    bucket, (sandbox, key, snapshot), node = cluster.bucket, filled, cluster.member()

    def get(name):
        return bucket.request("GET", PREFIX + name).content

    def assert_refused(name, content, call, **arguments):
        true = get(name)
        assert bucket.request("PUT", PREFIX + name, content).ok
        with refused("bucket_damaged") as failure:
            node.call(call, **arguments)
        assert bucket.request("PUT", PREFIX + name, true).ok
        assert name in failure.value.text
        assert not any(node.home.glob("node/sandboxes/*")) and not any(
            node.home.glob("node/pool/*")
        )

    # A whole parcel under another's name: any sandbox could be given another's files.
    other = new_id()
    stolen = key.replace(sandbox, other)
    for suffix in ".data", ".json":
        assert bucket.request("PUT", PREFIX + stolen + suffix, get(key + suffix)).ok
    assert_refused(f"{stolen}.json", get(f"{key}.json"), "sandbox.fetch", sandbox=other, key=stolen)
    for suffix in ".data", ".json":
        assert bucket.request("DELETE", PREFIX + stolen + suffix).ok

    fetch = {"call": "sandbox.fetch", "sandbox": sandbox, "key": key}
    data, size = get(f"{key}.data"), CHUNK + TAG
    first, second, rest = (
        data[HEADER:][:size],
        data[HEADER + size :][:size],
        data[HEADER + 2 * size :],
    )
    for content in (
        data[:-1] + bytes([data[-1] ^ 1]),
        data[: HEADER + size],
        data + b"more",
        data[:HEADER] + second + first + rest,
        get(next(name for name in cluster.keys(f"snapshots/{snapshot}") if name.endswith(".data"))),
        bucket.read(PREFIX, f"{key}.data"),
    ):
        assert_refused(f"{key}.data", content, **fetch)

    # The programs that a node runs, and the documents that choose them.
    shutil.rmtree(node.home / "node/engines")
    assert len(cluster.keys("engines/")) == 2
    for name in cluster.keys("engines/"):
        true = get(name)
        assert_refused(name, true[:-1] + bytes([true[-1] ^ 1]), **fetch)
        assert_refused(name, bucket.read(PREFIX, name), **fetch)
    base = "catalog/templates/default/base/latest.json"
    for name, content in ("plain", bucket.read(PREFIX, base)), ("moved", get(base)):
        path = f"catalog/templates/default/{name}/latest.json"
        assert_refused(path, content, "template.find", reference=name)
        node.call("template.delete", name=name)
    assert node.call("sandbox.fetch", sandbox=sandbox, key=key)["state"] == "suspended"


def assert_does_not_start(node, words):
    seen = len(node.server.log())
    with pytest.raises(AssertionError, match="exited"):
        node.server.start()
    assert words in node.server.log()[seen:]


def test_an_unencrypted_bucket_is_migrated_once(cluster, tmp_path, monkeypatch):
    bucket, prefix = cluster.bucket, "old/"
    with monkeypatch.context() as patch:
        if RELEASED:
            patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        node = cluster.member(set_up=True, prefix=prefix)
        sandbox, key, snapshot = fill(node, tmp_path)
        node.clear()
        node.server.shutdown()
    if not RELEASED:
        bucket.turn_into_format_1(prefix, node.home)
    cut_off = f"{prefix}sandboxes/{new_id()}/{new_id()}.data"
    before = objects_of(bucket, prefix)
    assert bucket.request("PUT", cut_off, PLANTED["disk"].encode()).ok
    assert bucket.request("POST", cut_off, uploads="").ok
    assert found_in(before) >= {"memory", "disk", "output", "env"}

    def migrate(member, *flags):
        return member.server.berth("cluster", "encrypt-bucket", *flags, local=True, check=False)

    fresh = cluster.member(prefix=prefix, start=False)
    for each in node, fresh:
        assert_does_not_start(each, "berth cluster encrypt-bucket")
    assert "has not used the bucket" in migrate(fresh).stderr

    node.meter.allowance = 20 * MIB
    command = node.server.spawn("cluster", "encrypt-bucket", local=True)
    wait_until(lambda: node.meter.allowance < 0, "the migration to be under way")
    command.kill()
    command.wait()
    node.meter.allowance = float("inf")
    assert bucket.request("GET", f"{prefix}catalog/kernel.json").content.startswith(MAGIC)
    assert_does_not_start(node, "berth cluster encrypt-bucket")

    damaged = before[f"{key}.data"][::-1]
    assert bucket.request("PUT", f"{prefix}{key}.data", damaged).ok
    done = migrate(node)
    assert done.returncode and f"{key}.data is damaged" in done.stderr
    assert bucket.request("GET", f"{prefix}{key}.data").content == damaged
    assert bucket.request("PUT", f"{prefix}{key}.data", before[f"{key}.data"]).ok
    assert [migrate(node).returncode for _ in range(2)] == [0, 0]

    assert {name.removeprefix(prefix) for name in bucket.keys(prefix)} == set(before)
    for name in before.keys() - {"bucket.json"}:
        assert bucket.read(prefix, name) == before[name], name
    assert not bucket.uploads()

    fresh.server.start()
    fresh.call("sandbox.fetch", sandbox=sandbox, key=key)
    fresh.call("sandbox.wake", sandbox=sandbox)
    wanted = "{memory}\n{disk}\n{image}".format(**PLANTED)
    for each in sandbox, fresh.create(snapshot=snapshot):
        assert fresh.run(each, "cat /dev/shm/note /note /word") == wanted
    fresh.clear()
    assert "end every node" in migrate(fresh).stderr

    # The owner puts the old form back: first a parcel, and then the mark too.
    for name in f"{key}.data", f"{key}.json":
        assert bucket.request("PUT", prefix + name, before[name]).ok
    with refused("bucket_damaged") as failure:
        fresh.call("sandbox.fetch", sandbox=sandbox, key=key)
    assert f"{key}.json is damaged: it is not encrypted" in failure.value.text
    fresh.server.shutdown()
    for format_number in 1, 2:
        mark = json.loads(before["bucket.json"]) | {"format": format_number}
        assert bucket.request("PUT", f"{prefix}bucket.json", json.dumps(mark).encode()).ok
        for each in node, fresh:
            assert_does_not_start(each, "older bucket.json back")
            assert "older bucket.json back" in migrate(each).stderr

    # Only the operator's word makes a home with no past take it.
    shutil.rmtree(fresh.home / "node/mirror")
    assert "has not used the bucket" in migrate(fresh).stderr
    assert migrate(fresh, "--trust-bucket").returncode == 0
    for each in node, fresh:
        each.server.start()
    assert fresh.call("sandbox.fetch", sandbox=sandbox, key=key)["state"] == "suspended"
