"""Replicas and nodes, each in a network namespace of its own, that stand in for a Server."""

from __future__ import annotations

import contextlib
import functools
import shutil
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .api import Api
from .bucket import Bucket
from .fabric import SERVICES_ADDRESS, Balancer, Fabric
from .home import fill_home, make_scratch
from .namespace import Namespace
from .node import Node
from .postgres import Postgres
from .processes import Process, processes_of
from .server import Server, start_daemon
from .settings import ACCEL, BERTH, VMM, scaled, wait_until

PORT = 7420


class Services:
    """The PostgreSQL, the S3 server and the certificates that clusters share."""

    def __init__(self) -> None:
        self._free_prefixes: list[str] = []
        with contextlib.ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            self.namespace = stack.enter_context(contextlib.closing(Namespace()))
            self.namespace.add_address(SERVICES_ADDRESS)
            self.postgres = Postgres(self.namespace, SERVICES_ADDRESS, max_connections="200")
            stack.enter_context(contextlib.closing(self.postgres)).start()
            self.bucket = Bucket(self.folder / "bucket", self.namespace, SERVICES_ADDRESS)
            stack.enter_context(contextlib.closing(self.bucket)).start()
            subprocess.run(
                [BERTH, "cluster", "certs", self.folder], check=True, capture_output=True
            )
            self._cleanup = stack.pop_all()

    @contextlib.contextmanager
    def prefix(self) -> Iterator[str]:
        """An empty place in the bucket, but for images: uploading those takes a while."""
        prefix = self._free_prefixes.pop() if self._free_prefixes else uuid.uuid4().hex
        yield prefix
        while doomed := [key for key in self.bucket.keys(f"{prefix}/") if "/assets/" not in key]:
            for key in doomed:
                self.bucket.request("DELETE", key).raise_for_status()
        self._free_prefixes.append(prefix)

    def keys(self, role: str) -> dict[str, Any]:
        files = {"ca": "ca.pem", "cert": f"{role}.pem", "key": f"{role}.key"}
        return {f"cluster-{key}": self.folder / name for key, name in files.items()}

    def close(self) -> None:
        self._cleanup.close()


class Host:
    """One `berth serve` or `berth node`."""

    def __init__(self, cluster: Cluster, name: str, command: str) -> None:
        self.cluster, self.name, self.command = cluster, name, command
        self.home = cluster.scratch / name
        self.namespace = Namespace()
        self.address = cluster.fabric.add_host(self.namespace)
        self.api = Api(f"http://{self.address}:{PORT}", cluster.token, cluster.fabric.hub)
        self.process: subprocess.Popen[bytes] | None = None

    def configure(self, settings: list[tuple[str, Any]]) -> None:
        own = [("listen", f"{self.address}:{PORT}"), ("vmm", VMM), ("accel", ACCEL)]
        own.append(("node-name", self.name))
        lines = [f"{key} = {value}\n" for key, value in [*own, *settings]]
        (self.home / "berth.conf").write_text("".join(lines))

    def berth(self, *arguments: str) -> Any:
        return self.namespace.run(BERTH, *arguments, env=self._environment(), timeout=300)

    def _environment(self) -> dict[str, str]:
        return self.cluster.environment(local=True) | {"BERTH_HOME": str(self.home)}

    def is_running(self) -> bool:
        return bool(self.process and self.process.poll() is None)

    def start(self) -> None:
        log = self.cluster.scratch / "logs" / f"serve-{self.name}.log"
        argv = [str(BERTH), self.command]
        self.process = start_daemon(self.namespace, argv, self._environment(), log)

    def has_started(self) -> bool:
        return not self.is_running() or any("gate" in child.name for child in self.children())

    def children(self) -> list[Process]:
        supervisor = Process.of(self.process.pid) if self.process and self.is_running() else None
        return [p for p in supervisor.children() if "keeper" not in p.name] if supervisor else []

    def kill(self) -> None:
        """kill -9 of the program. A node's sandboxes live on."""
        children = self.children()
        if self.process:
            self.process.kill()
            self.process.wait()
        wait_until(lambda: not any(child.alive() for child in children), "its children to end")

    def power_off(self) -> None:
        self.kill()
        while left := processes_of(self.home):
            for process in left:
                process.kill()

    def connect(self, connected: bool) -> None:
        self.cluster.fabric.connect(self.address, connected)

    @functools.cached_property
    def id(self) -> str:
        return str(Node(self.home).call("node.info")["node"])


class Cluster(Server):
    """`home` is the first node's, and `url` is a balancer's in front of the replicas."""

    def __init__(
        self,
        services: Services,
        *flags: Any,
        namespace: Namespace | None = None,
        config: dict[str, Any] | None = None,
        env: dict[str, str] | None = None,
        size: tuple[int, int] = (2, 3),
    ) -> None:
        self._begin(make_scratch(), "node0", namespace, env)
        self._cleanup = contextlib.ExitStack()
        hub = namespace or self._cleanup.enter_context(contextlib.closing(Namespace()))
        self.services, self.fabric = services, Fabric(hub, services.namespace)
        fill_home(self.home)
        self.token = (self.home / "token").read_text().strip()
        self.replicas = [Host(self, f"replica{n}", "serve") for n in range(size[0])]
        self.nodes = [Host(self, f"node{n}", "node") for n in range(size[1])]
        for host in self.hosts():
            self._cleanup.callback(host.namespace.close)
            self._cleanup.callback(host.kill)
        self.database = services.postgres.new_database()
        self._configure([*{"pool": 0, **(config or {})}.items(), *_as_settings(flags)])

        balancer = Balancer(namespace, hub, lambda: [(r.address, PORT) for r in self.replicas])
        self._cleanup.callback(balancer.close)
        self.port, self.url = balancer.port, f"http://127.0.0.1:{balancer.port}"
        self.api = Api(self.url, self.token, namespace)
        Server.open_servers.append(self)

    def _configure(self, settings: list[tuple[str, Any]]) -> None:
        self.prefix = self._cleanup.enter_context(self.services.prefix())
        shared = self.services.bucket.settings(self.prefix) | self.services.keys("node")
        self.node_settings = [*shared.items(), *settings]
        for node in self.nodes:
            if node.home != self.home:
                fill_home(node.home)
            node.configure(self.node_settings)
        own = {"database": self.database, **self.services.keys("server")}
        nodes = [("node", f"{node.address}:{PORT}") for node in self.nodes]
        for replica in self.replicas:
            replica.home.mkdir(mode=0o700)
            shutil.copy(self.home / "token", replica.home)
            replica.configure([*own.items(), *nodes, *settings])

    def hosts(self) -> list[Host]:
        return [*self.nodes, *self.replicas]

    def is_whole(self) -> bool:
        """Whether each replica is in touch with each node."""
        assert all(host.is_running() for host in self.hosts()), self.log()
        with contextlib.suppress(OSError):
            lists = [
                replica.api.request("GET", "/v1/nodes", timeout=5) for replica in self.replicas
            ]
            return all(
                reply.ok
                and sum(bool(n["vmm"]) and n["status"] == "ready" for n in reply.json()["data"])
                == len(self.nodes)
                for reply in lists
            )
        return False

    def start(self) -> Cluster:
        for host in self.hosts():
            if not host.is_running():
                host.start()
                # The first fills the bucket, which the others would otherwise all do at once.
                if host is self.nodes[0]:
                    wait_until(host.has_started, f"{host.name} to start", 120)
        wait_until(self.is_whole, "the cluster to form", 120)
        return self

    def kill(self) -> None:
        self.processes()
        for host in self.hosts():
            host.kill()

    def shutdown(self) -> None:
        for node in self.nodes:
            node.berth("node", "leave")
        self.kill()

    def children(self) -> list[Process]:
        return [child for host in self.hosts() for child in host.children()]

    def _homes(self) -> list[Path]:
        return [host.home for host in self.hosts()]

    def is_supervisor(self, process: Process) -> bool:
        return any(host.process and host.process.pid == process.pid for host in self.hosts())

    def node_of(self, sandbox: str) -> Host:
        wanted = self.api.sandbox(sandbox)["node_id"]
        return next(node for node in self.nodes if node.id == wanted)

    def folder(self, sandbox: str) -> Path:
        places = [
            node.home / "node/sandboxes" / sandbox.removeprefix("sbx_") for node in self.nodes
        ]
        return next((place for place in places if place.exists()), places[0])

    def _empty_and_shut_down(self) -> None:
        for host in self.hosts():
            host.connect(True)
        self.start()
        self.api.clear()
        for kind in "sandboxes", "snapshots", "volumes":
            wait_until(lambda kind=kind: not self.find(f"node/{kind}/*"), f"{kind} to go")
        self.shutdown()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cleanup.close()


def change_setting(host: Host, old: str, new: str) -> None:
    file = host.home / "berth.conf"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def keys_of(cluster: Cluster, thing: str) -> list[str]:
    """In the bucket, by the id of a sandbox or a snapshot."""
    kind, _, bare = thing.partition("_")
    folder = {"sbx": "sandboxes", "snap": "snapshots"}[kind]
    return cluster.services.bucket.keys(f"{cluster.prefix}/{folder}/{bare}/")


def drain(cluster: Cluster, node: Host) -> None:
    cluster.berth("node", "drain", node.id)
    # A replica looks at the nodes' rows once a second.
    time.sleep(scaled(2))


def _as_settings(flags: tuple[Any, ...]) -> list[tuple[str, Any]]:
    words = [part for flag in flags for part in _split(str(flag))]
    return [
        (key.removeprefix("--"), value) for key, value in zip(words[::2], words[1::2], strict=True)
    ]


def _split(flag: str) -> list[str]:
    return flag.split("=", 1) if flag.startswith("--") else [flag]
