"""What the rows share: servers, a client that adds little time of its own, and the bare VMM."""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bare import Bare, base_of, running, time_restores
from harness import Server, wait_until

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
    rounds: int | None = None  # the most that are worth their time
    unit: str = "ms"  # or MiB, which its sides then give in place of seconds


class Client(contextlib.AbstractContextManager["Client"]):
    """One connection to the public API, opened before any clock starts."""

    def __init__(self, server: Server, address: tuple[str, int] | None = None) -> None:
        self.server = server
        address = address or ("127.0.0.1", server.port)
        self.connection = http.client.HTTPConnection(*address, timeout=300)
        self.connection.connect()

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def request(
        self, method: str, path: str, body: Any = None, **more_headers: str
    ) -> http.client.HTTPResponse:
        headers = {
            "Authorization": f"Bearer {self.server.token}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),
            "Prefer": "wait",
            **more_headers,
        }
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        self.connection.request(method, path, data, headers)
        response = self.connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status} {response.read()!r}")
        return response

    def reconnect(self) -> None:
        """After a reply that was not read to its end."""
        self.connection.close()
        self.connection.connect()

    def post(self, path: str, body: Any) -> Any:
        return json.load(self.request("POST", path, body))

    def stream(self, sandbox: str, *command: str) -> http.client.HTTPResponse:
        path, body = f"/v1/sandboxes/{sandbox}/commands", {"command": command}
        return self.request("POST", path, body, Accept="text/event-stream")


class Rig(contextlib.ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._servers: dict[int, Server] = {}
        self.row = contextlib.ExitStack()  # what one row alone needs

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
            handle = client.post("/v1/sandboxes", {"template": template})
            then(client, handle["sandbox_id"])
            elapsed = time.perf_counter() - start
        assert handle["operation"]["state"] == "succeeded", handle
        server.api.delete(handle["sandbox_id"])
        self.settle()
        return elapsed

    @functools.cached_property
    def base(self) -> Path:
        """The snapshot that a create restores."""
        server = self.server(0)
        sandbox = server.api.create()
        base = base_of(server, sandbox)
        server.api.delete(sandbox)
        return base

    def time_bare_restore(self) -> float:
        return time_restores(self.base)

    def pair(self) -> tuple[Server, str, Bare]:
        """A sandbox and a bare VM, which last until the row's end."""
        server = self.server(0)
        sandbox = server.api.create()
        self.row.callback(server.api.delete, sandbox)
        return server, sandbox, self.row.enter_context(running(self.base))


def at_once(
    server: Server, count: int, work: Callable[[Client, int], Any]
) -> tuple[float, list[Any]]:
    """Each on a connection of its own: the time until the last is done, and what they gave."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as threads:
        clients = [stack.enter_context(Client(server)) for _ in range(count)]
        start = time.perf_counter()
        results = list(threads.map(work, clients, range(count)))
        return time.perf_counter() - start, results


def timed(server: Server, work: Callable[[Client], object]) -> Side:
    def sample() -> float:
        with Client(server) as client:
            start = time.perf_counter()
            work(client)
            return time.perf_counter() - start

    return sample


def run_true(client: Client, sandbox: str) -> None:
    for line in client.stream(sandbox, "true"):
        if b"process_exited" in line and line.startswith(b"data:"):
            assert json.loads(line[5:])["exit_code"] == 0, line
            return
    raise RuntimeError("true did not end")


def first_reply(client: Client, sandbox: str) -> None:
    """One round trip to the guest."""
    client.post(f"/v1/sandboxes/{sandbox}/files:stat", {"path": "/"})
