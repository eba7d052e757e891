"""What is known to be damaged is refused, and so is a call that the node should not trust."""

import uuid

import pytest
from harness import wait_until
from harness.disk import flip_a_bit
from harness.node import Node, NodeError

pytestmark = pytest.mark.direct("it works on the one home")


def test_a_snapshot_that_has_failed_its_check_is_not_restored(tidy):
    api = tidy.api
    box = api.create()
    api.output(box, "echo kept >/note")
    snapshot = api.snapshot(box)
    api.act(box, "suspend")
    folders = tidy.home / "node/snapshots" / snapshot[5:], tidy.folder(box) / "saved"
    wait_until(lambda: all((each / "seal.json").exists() for each in folders), "checksums", 30)
    for folder in folders:
        flip_a_bit(folder / "memory")
    # This one shares the damaged memory, and must not get a checksum that fits it.
    heir = tidy.home / "node/snapshots" / api.snapshot(box)[5:]
    wait_until((heir / "seal.json").exists, "its checksums", 30)
    assert tidy.berth("check", check=False).stdout.count('"memory" has changed') == 3

    for command in ("fork", snapshot), ("rollback", box, snapshot):
        refusal = tidy.berth(*command, check=False)
        assert refusal.returncode == 125 and f"{snapshot[5:]} is damaged" in refusal.stderr
    assert "--cold" in tidy.berth("wake", box, check=False).stderr
    copied = tidy.berth("cp", f"{snapshot}:/note", "-")
    assert copied.stdout == "kept\n" and "may be damaged" in copied.stderr

    # As if they had been copied back from a backup.
    for folder in folders:
        flip_a_bit(folder / "memory")
    assert tidy.berth("check").stdout == ""
    assert api.output(api.fork(snapshot)[0], "cat /note") == "kept\n"


def test_the_node_checks_what_the_api_sends_it(make_server):
    server = make_server(config={"pool": 1})
    node = Node(server.home)
    base = node.call("template.find", project="default", reference="base")
    outside = f"../assets/{base['image']}"
    create = {"sandbox": str(uuid.uuid4()), "template": "base"}
    template = {**base, "name": "planted"}
    wait_until(lambda: server.api.get("/v1/server")["pool_ready"], "the pool")
    (warm,) = (server.home / "node/pool").iterdir()
    calls = [
        ("template.add", {"template": {**template, "image": outside}}),
        ("template.add", {"template": {**template, "under": "../secret.key"}}),
        ("template.add", {"template": {**template, "resources": {"memory_mib": -(1 << 40)}}}),
        ("bench.open", {"project": "default", "images": {"image": outside}}),
        ("secret.seal", {"project": "/bucket", "secret": {}}),
        ("sandbox.create", {**create, "vcpus": (1 << 32) + 1}),
        ("sandbox.create", {**create, "memory_mib": "512"}),
        ("file.mkdir", {"bench": warm.name, "path": "/planted"}),
    ]
    reasons = []
    for call, arguments in calls:
        try:
            reasons.append(node.call(call, **arguments))
        except NodeError as error:
            reasons.append(error.reason)
    node.call("sandbox.delete", **create)
    assert reasons == ["bad_value"] * len(calls)
