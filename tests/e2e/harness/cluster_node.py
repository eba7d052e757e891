"""A real `berth node`, which a test calls on its socket or through its gate."""

from __future__ import annotations

import contextlib
import socket
import ssl
import subprocess
import uuid
from pathlib import Path
from typing import Any

from .namespace import inside
from .node import Node
from .server import Server
from .settings import BERTH, scaled


def make_certificates(folder: Path) -> Path:
    subprocess.run([BERTH, "cluster", "certs", folder], check=True, capture_output=True)
    return folder


class ClusterNode(Server):
    """Takes what Server takes. `certificates` is a folder that `berth cluster certs` filled."""

    def __init__(self, certificates: Path, *flags: Any, **options: Any) -> None:
        super().__init__(*flags, **options)
        self.certificates = certificates
        with (self.home / "berth.conf").open("a") as settings:
            for key, name in {"ca": "ca.pem", "cert": "node.pem", "key": "node.key"}.items():
                settings.write(f"cluster-{key} = {certificates / name}\n")

    def start(self) -> ClusterNode:
        self._launch("node")
        return self

    def ready(self) -> bool:
        with contextlib.suppress(OSError), inside(self.namespace):
            self.connect(self.certificates / "server.pem").close()
            return True
        return False

    def connect(self, identity: Path | None, host: str = "127.0.0.1") -> socket.socket:
        """From the caller's namespace. `identity` is a certificate with its key beside it."""
        context = ssl.create_default_context(cafile=self.certificates / "ca.pem")
        context.check_hostname = False
        if identity:
            context.load_cert_chain(identity, identity.with_suffix(".key"))
        with contextlib.ExitStack() as cleanup:
            plain = socket.create_connection((host, self.port), scaled(120))
            line = cleanup.enter_context(context.wrap_socket(plain))
            line.sendall(b"\1")
            if line.recv(1) != b"\1":
                raise ConnectionResetError("the gate hung up")
            cleanup.pop_all()
        return line

    def call(self, call: str, **arguments: Any) -> Any:
        return Node(self.home).call(call, **arguments)

    def lease(self, seconds: float) -> float:
        """Gives the lease's end, in seconds of CLOCK_BOOTTIME."""
        until_ms = self.call("node.info")["clock_ms"] + int(seconds * 1000)
        return float(self.call("node.lease", until_ms=until_ms)["until_ms"]) / 1000

    def run(self, sandbox: str, script: str) -> str:
        """A command's output."""
        process, start = str(uuid.uuid4()), {"argv": ["sh", "-c", script]}
        frames = Node(self.home).frames(
            "process.read", sandbox=sandbox, process=process, follow=True, start=start
        )
        return b"".join(frame[17:] for frame in frames if isinstance(frame, bytes)).decode()

    def _empty_and_shut_down(self) -> None:
        folders = list(self.home.glob("node/sandboxes/*"))
        if folders and not self.ready():
            self.start()
        for folder in folders:
            self.call("sandbox.delete", sandbox=folder.name)
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(scaled(60)) == 0, self.log()
