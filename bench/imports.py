"""What the rows about images share: a registry, and a layer that holds all of Debian's base."""

import contextlib
import functools
import json
import subprocess

from harness import Namespace, Server
from harness.images import Layout, Registry
from rig import Rig, Unavailable


class Images:
    def __init__(self, rig: Rig) -> None:
        try:
            namespace = rig.enter_context(contextlib.closing(Namespace()))
        except PermissionError:
            raise Unavailable("making a network namespace needs root") from None
        self.server = rig.enter_context(contextlib.closing(Server(namespace=namespace))).start()
        self.folder = self.server.scratch
        self.registry = Registry(namespace, self.folder)
        self.layout = Layout(self.folder / "layout")

    @functools.cached_property
    def debian(self) -> bytes:
        node = self.server.home / "node"
        image = json.loads((node / "templates/default/base/latest.json").read_text())["image"]
        tree = self.folder / "tree"
        subprocess.run(["fsck.erofs", f"--extract={tree}", node / "assets" / image], check=True)
        return subprocess.check_output(["tar", "--numeric-owner", "-C", tree, "-c", "."])

    def stored_bytes(self) -> int:
        """Of the templates' images, leaving out the cache."""
        items = self.server.api.get("/v1/storage")["items"]
        return sum(item["bytes"] for item in items if item["kind"] in ("template", "asset"))
