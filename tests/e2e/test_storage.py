"""Volumes, df, collection, and a home on btrfs."""

import json
import subprocess

import pytest
from harness import why_not


def create(server, *options):
    return server.berth("create", *options).stdout.strip()


def refusal(server, *arguments):
    result = server.berth(*arguments, check=False)
    assert result.returncode == 125, result
    return result.stderr


def test_a_volume_has_one_writer_or_many_readers_and_outlives_them(tidy):
    api = tidy.api
    tidy.berth("volume", "create", "data", "--size", "64")
    writer = create(tidy, "--volume", "data:/mnt/data")
    api.output(writer, "echo one > /mnt/data/file")
    assert "mounted writable" in refusal(tidy, "create", "--volume", "data:/d:ro")
    assert "mounted writable" in refusal(tidy, "volume", "rm", "data")
    for command in ("snapshot", "fork"):
        assert "writable volume at /mnt/data" in refusal(tidy, command, writer)
    api.act(writer, "suspend")
    api.act(writer, "wake")
    api.output(writer, "echo two >> /mnt/data/file")
    api.act(writer, "stop")
    api.act(writer, "start")
    api.output(writer, "echo unsynced >> /mnt/data/file")
    api.delete(writer)

    readers = [create(tidy, "--volume", "data:/d:ro") for _ in range(2)]
    for reader in (*readers, *api.fork(readers[0])):
        assert api.output(reader, "cat /d/file") == "one\ntwo\nunsynced\n"
    attempt = "blockdev --setrw $(findmnt -no source /d); mount -o remount,rw /d; echo x > /d/new"
    assert api.run(readers[1], attempt).exit_code != 0
    assert "mounted read-only" in refusal(tidy, "create", "--volume", "data:/d")
    assert "read by 3" in tidy.berth("volume", "ls").stdout


def test_a_snapshot_does_not_start_on_a_volume_that_has_changed(tidy):
    api = tidy.api
    tidy.berth("volume", "create", "data", "--size", "32")
    reader = create(tidy, "--volume", "data:/d:ro")
    snapshot = api.snapshot(reader)
    api.delete(reader)
    tidy.berth("run", "--volume", "data:/d", "--", "touch", "/d/new")
    assert "has had a writer" in refusal(tidy, "fork", snapshot)
    tidy.berth("volume", "rm", "data")
    assert "no volume" in refusal(tidy, "fork", snapshot)
    assert api.sandboxes() == [] and not tidy.find("node/volumes/*")


def test_a_sandbox_takes_several_volumes_and_refuses_bad_mounts(tidy):
    for name in "abc":
        tidy.berth("volume", "create", name, "--size", "32")
    assert "named a already" in refusal(tidy, "volume", "create", "a")
    for mounts in (["a:/proc/x"], ["a:/"], ["a:/x/../y"], ["a:/x", "b:/x/y"], ["a:/x", "a:/y"]):
        assert "volume_mounts" in refusal(tidy, "create", *(f"--volume={m}" for m in mounts))
    assert "/etc/passwd" in refusal(tidy, "create", "--volume", "a:/etc/passwd")

    tidy.berth("run", "--volume=a:/a", "--volume=b:/b", "--", "touch", "/a/in-a", "/b/in-b")
    swapped = ["--volume=b:/x:ro", "--volume=c:/z", "--volume=a:/y:ro"]
    assert tidy.berth("run", *swapped, "--", "ls", "/x/in-b", "/y/in-a", "/z").returncode == 0


def storage(server, *options):
    return json.loads(server.berth("df", "--json", *options).stdout)


@pytest.mark.direct("test_cluster_bucket.py has a cluster's collection")
def test_collection_removes_only_what_nothing_needs(make_server):
    server = make_server()
    node = server.home / "node"
    box = server.api.create(name="old")
    server.api.output(box, "echo kept > /dev/shm/x")
    snapshot = server.api.snapshot(box)
    server.api.delete(box)
    litter = node / "assets" / ("0" * 64)
    litter.write_bytes(b"x" * (1 << 20))
    # As after `berth setup --rebuild`: only the snapshot still needs the old image.
    template = node / "templates/default/base/latest.json"
    document = json.loads(template.read_text())
    image, twin = node / "assets" / document["image"], "1" * 64
    (node / "assets" / twin).hardlink_to(image)
    template.unlink()
    template.write_text(json.dumps({**document, "image": twin, "digest": f"sha256:{twin}"}))

    kinds = {item["kind"] for item in storage(server, "--collect")["items"]}

    assert not litter.exists() and image.exists()
    assert {"snapshot", "template", "kernel", "engine"} <= kinds and "base" not in kinds
    (child,) = server.api.fork(snapshot)
    assert server.api.output(child, "cat /dev/shm/x") == "kept\n"
    server.api.clear()
    server.berth("df", "--collect")
    assert not image.exists()


@pytest.mark.slow
@pytest.mark.direct("it sets up the one home")
def test_setup_btrfs_keeps_the_home_and_makes_snapshots_small(make_server):
    if reason := why_not("btrfs"):
        pytest.skip(reason)
    server = make_server(disk=("ext4", 5000))
    api = server.api
    box = api.create()
    api.output(box, "head -c 100M /dev/urandom > /root/data; echo kept > /dev/shm/x")
    server.shutdown()
    try:
        server.berth("setup", "--btrfs", "2G", local=True)
        server.berth("setup", "--btrfs", "3G", local=True)
        server.start()
        api.act(box, "wake")
        assert api.output(box, "cat /dev/shm/x") == "kept\n"
        snapshot = api.snapshot(box)

        shown = storage(server)
        assert shown["filesystem"]["reflinks"] and shown["filesystem"]["total_bytes"] == 3 << 30
        (item,) = (item for item in shown["items"] if item["id"] == snapshot)
        assert item["bytes"] > 200 << 20 and item["exclusive_bytes"] < 20 << 20
        api.clear()
        server.shutdown()
    finally:
        subprocess.run(["umount", "--lazy", server.home / "node"], check=False)
