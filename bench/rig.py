"""What the rows share: servers, a client that adds little time of its own, and the bare VMM."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BUILD, Server, wait_until

# Takes one sample, in seconds, and leaves the machine idle again.
Side = Callable[[], float]


class Unavailable(Exception):
    """This host cannot run the row."""


@dataclass(frozen=True)
class Row:
    title: str
    berth: Side
    baseline_name: str
    baseline: Side
    target: float | None = None  # the most that berth's median may be, in baseline medians
    remark: Callable[[], str] | None = None  # measures something more, after the samples


class Client(contextlib.AbstractContextManager["Client"]):
    """One connection to the public API, opened before any clock starts."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=300)
        self.connection.connect()

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def request(
        self, method: str, path: str, body: Any = None, token: str = ""
    ) -> http.client.HTTPResponse:
        headers = {
            "Authorization": f"Bearer {token or self.server.token}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),
            "Prefer": "wait",
        }
        self.connection.request(method, path, body and json.dumps(body).encode(), headers)
        response = self.connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {response.read()!r}")
        return response

    def post(self, path: str, body: Any) -> Any:
        return json.load(self.request("POST", path, body))


class Rig(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[int, Server] = {}

    def server(self, pool: int) -> Server:
        """A server whose base snapshot has been made."""
        if pool not in self._servers:
            server = self.enter_context(contextlib.closing(Server(config={"pool": pool}))).start()
            self._servers[pool] = server
            server.api.delete(server.api.create())
            self.settle()
        return self._servers[pool]

    def settle(self) -> None:
        """Waits for every pool to fill, so that no refill runs during a sample."""
        wait_until(
            lambda: all(
                server.api.get("/v1/server")["pool_ready"] == pool
                for pool, server in self._servers.items()
            ),
            "the pool to fill",
            300,
        )

    def time_create(
        self, pool: int, then: Callable[[Client, str], None], template: str = "base"
    ) -> float:
        server = self.server(pool)
        with Client(server) as client:
            start = time.perf_counter()
            sandbox = client.post("/v1/sandboxes", {"template": template})["sandbox_id"]
            then(client, sandbox)
            elapsed = time.perf_counter() - start
        server.api.delete(sandbox)
        self.settle()
        return elapsed

    @functools.cached_property
    def base(self) -> Path:
        """The snapshot that a create restores: the one whose memory its VMM maps."""
        server = self.server(0)
        sandbox = server.api.create()
        pid = json.loads((server.folder(sandbox) / "vm/process.json").read_text())["pid"]
        files = server.home.glob("node/bases/*/memory")
        base = next(file.parent for file in files if file.samefile(f"/proc/{pid}/root/vm/memory"))
        server.api.delete(sandbox)
        return base

    def time_bare_restore(self) -> float:
        with tempfile.TemporaryDirectory(dir=self.server(0).scratch) as folder:
            command = [BUILD / "bench" / "bare", self.base]
            return int(subprocess.check_output(command, cwd=folder)) / 1e9


def first_reply(client: Client, sandbox: str) -> None:
    """One round trip to the guest."""
    client.post(f"/v1/sandboxes/{sandbox}/files:stat", {"path": "/"})
