"""The emulated host of tools/kvm-testbed, driven from outside, so that it can lose its power."""

from __future__ import annotations

import base64
import os
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

import requests

from .api import Api
from .processes import Process
from .settings import PREPARED, REPOSITORY, wait_until

# Without it, the host runs QEMU with KVM.
FIRECRACKER = os.environ.get("BERTH_TEST_FIRECRACKER")
VMM = "firecracker" if FIRECRACKER else "qemu"
SHELL_LINE = """echo {} | base64 -d >/run/script
bash -e /run/script </dev/null >/run/out 2>/run/err
echo "$? $(base64 -w0 /run/out) $(base64 -w0 /run/err)"
"""


class Testbed:
    """Its volume lasts from one boot to the next. `api` reaches the server on its usual port."""

    __test__ = False

    def __init__(self, folder: Path, *options: Any) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.options = ["--volume", folder / "volume", "--forward", port, *options]
        self.log = folder / "testbed.log"
        self.api = Api(f"http://127.0.0.1:{port}", (PREPARED / "token").read_text().strip())
        self.process: subprocess.Popen[str] | None = None
        self._turn = threading.Lock()

    def boot(self, *options: Any) -> None:
        argv = [REPOSITORY / "tools/kvm-testbed", *self.options, *options]
        argv += ["--stdin", "--time-limit", 7200, "--", "bash"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                list(map(str, argv)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.run("true")

    def run(self, script: str, check: bool = True) -> Any:
        """As root. What it leaves running must have its output elsewhere."""
        assert self.process and self.process.stdin and self.process.stdout
        with self._turn:
            self.process.stdin.write(SHELL_LINE.format(base64.b64encode(script.encode()).decode()))
            self.process.stdin.flush()
            line = self.process.stdout.readline()
        assert line, f"the host went down in: {script}\n{self.log.read_text()[-3000:]}"
        code, *streams = line.rstrip("\n").split(" ")
        out, err = (base64.b64decode(text).decode(errors="replace") for text in streams)
        assert not (check and int(code)), f"{script}\nexited {code}:\n{out}{err}"
        return subprocess.CompletedProcess(script, int(code), out, err)

    def ready(self) -> bool:
        try:
            return self.api.request("GET", "/readyz", timeout=10).ok
        except requests.RequestException:
            return False

    def serve(self) -> None:
        self.run("setsid --fork berth serve --pool 0 >>/volume/server.log 2>&1")
        wait_until(self.ready, "the server", 300)

    def await_end(self) -> None:
        if self.process:
            self.process.communicate(timeout=600)
        self.process = None

    def cut_power(self) -> None:
        found = [p for p in [self.process and Process.of(self.process.pid)] if p]
        for process in found:
            found += process.children()
            if process.name.startswith("qemu"):
                process.kill()
        self.await_end()

    def close(self) -> None:
        if self.process:
            self.process.terminate()
        self.await_end()
