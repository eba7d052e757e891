"""Nodes that share a real S3 server, called as control would call them."""

import contextlib
import os
import shutil
import uuid

import pytest

from .bucket import WEED, Bucket
from .images import Layout, busybox_layer, layer, member
from .meter import meter_before
from .node import Node, NodeError
from .server import Server
from .settings import wait_until
from .sites import Authority

PREFIX = "some/prefix/"
HOUR_MS = 3_600_000
MIB = 1 << 20
EVENT_HEAD = 17


def new_id():
    return str(uuid.uuid4())


@contextlib.contextmanager
def refused(reason):
    with pytest.raises(NodeError) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value


class Member(Node):
    def __init__(self, server, meter):
        super().__init__(server.home)
        self.server, self.meter = server, meter

    def create(self, template="base", **fields):
        sandbox = new_id()
        if "snapshot" not in fields:
            found = self.call("template.find", reference=template)
            fields["template"] = f"{found['name']}@{found['digest']}"
        self.call("sandbox.create", sandbox=sandbox, **{"rules": [], "env": {}, **fields})
        return sandbox

    def output(self, sandbox, process, follow=False, **fields):
        frames = self.frames(
            "process.read", sandbox=sandbox, process=process, follow=follow, **fields
        )
        return b"".join(f[EVENT_HEAD:] for f in frames if isinstance(f, bytes)).decode()

    def run(self, sandbox, script):
        return self.output(sandbox, new_id(), True, start={"argv": ["/bin/sh", "-c", script]})

    def stopped_with(self, size):
        sandbox = self.create()
        self.run(sandbox, f"head -c {size} /dev/urandom >/data; echo kept >/note; sync")
        self.call("sandbox.stop", sandbox=sandbox)
        return sandbox

    def clear(self):
        self.meter.allowance = float("inf")
        wait_until(lambda: not any(self.home.glob("node/orphans/*")), "orphans to be uploaded")
        for kind, folder in [
            ("sandbox", "sandboxes"),
            ("snapshot", "snapshots"),
            ("volume", "volumes"),
        ]:
            for path in self.home.glob(f"node/{folder}/*"):
                self.call(f"{kind}.delete", **{kind: path.name})


class Members:
    """A bucket, and the nodes that use it."""

    def __init__(self, folder, cleanup):
        self.authority = Authority(folder)
        self.bucket = Bucket(folder / "s3", certificate=self.authority.issue("localhost"))
        cleanup.callback(self.bucket.close)
        self.bucket.start()
        self.members, self._cleanup = [], cleanup

    def member(self, set_up=False, prefix=PREFIX, env=None, start=True, **config):
        namespace = self.bucket.namespace
        meter = meter_before(self.bucket)
        config = {
            **self.bucket.settings(),
            "bucket": f"http://127.0.0.1:{meter.server_address[1]}/berth/{prefix}",
            "upstream-ca": self.authority.certificate,
            "resolve": "api.test=127.0.0.1",
            **config,
        }
        config = {key: value for key, value in config.items() if value is not None}
        server = Server(namespace=namespace, config=config, env=env)
        if not set_up:
            shutil.rmtree(server.home / "node")
        made = Member(server, meter)
        self.members.append(made)
        self._cleanup.callback(self.remove, made)
        if start:
            server.start()
        return made

    def remove(self, member):
        if member in self.members:
            self.members.remove(member)
            try:
                member.clear()
            finally:
                member.server.close()

    def keys(self, prefix):
        return [key.removeprefix(PREFIX) for key in self.bucket.keys(PREFIX + prefix)]


@contextlib.contextmanager
def open_members(folder):
    if not WEED.exists() or os.geteuid():
        pytest.skip("needs root, and the SeaweedFS that tools/fetch-clients gets")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder)
        yield Members(folder, cleanup)


def import_template(node, folder, name, word, ballast=0):
    """Its image has the file /word, and so many bytes that do not compress."""
    files = [member("word", word.encode()), member("ballast", os.urandom(ballast))]
    layout = Layout(folder / word)
    image = layout.image(busybox_layer(), layer(*files))
    node.server.berth("template", "import", name, layout.name("latest", image))
    return node.call("template.find", reference=name)
