"""The network of a cluster: a bridge in a hub namespace, hosts plugged into it, and a balancer."""

from __future__ import annotations

import contextlib
import itertools
import select
import socket
import struct
import threading
from collections.abc import Callable

from .namespace import Namespace, inside

SERVICES_ADDRESS = "10.78.0.1"
_subnets = itertools.count(1)


class Fabric:
    """Hosts have no loopback of their own: 127.0.0.1 is the hub's, where tests have sites."""

    def __init__(self, hub: Namespace, services: Namespace) -> None:
        self.hub = hub
        self._number = next(_subnets) % 250
        self._prefix = f"10.77.{self._number}"
        self._ports = itertools.count(2)
        self._links: dict[str, str] = {}
        hub.ip("link", "add", "fabric", "type", "bridge")
        hub.ip("address", "add", f"{self._prefix}.1/24", "dev", "fabric")
        hub.ip("link", "set", "fabric", "up")
        hub.set("ipv4/conf/all/route_localnet", 1)
        self._services = self._plug(services, f"to{self._number}")
        hub.ip("route", "add", SERVICES_ADDRESS, "via", self._services)

    def _plug(self, host: Namespace, name: str) -> str:
        port = next(self._ports)
        address, link = f"{self._prefix}.{port}", f"port{port}"
        self.hub.ip("link", "add", link, "type", "veth", "peer", "name", name, "netns", host.path())
        self.hub.ip("link", "set", link, "master", "fabric", "up")
        host.ip("address", "add", f"{address}/24", "dev", name)
        host.ip("link", "set", name, "up")
        self._links[address] = link
        return address

    def add_host(self, host: Namespace) -> str:
        """Gives its address."""
        host.ip("address", "flush", "dev", "lo")
        host.set("ipv4/conf/all/route_localnet", 1)
        address = self._plug(host, "eth0")
        host.ip("route", "add", "default", "via", f"{self._prefix}.1")
        host.ip("route", "add", SERVICES_ADDRESS, "via", self._services)
        return address

    def connect(self, address: str, connected: bool) -> None:
        """Without a connection its packets vanish, and it sees no change of its link."""
        self.hub.ip(
            "link",
            "set",
            self._links[address],
            *(["master", "fabric"] if connected else ["nomaster"]),
        )


def _pass_on(piece: bytes, source: socket.socket, sink: socket.socket) -> None:
    """A reset of the source reaches the sink even while that reads nothing."""
    poll = select.poll()
    poll.register(source, select.POLLERR)
    poll.register(sink, select.POLLOUT)
    while piece:
        try:
            piece = piece[sink.send(piece, socket.MSG_DONTWAIT) :]
        except BlockingIOError:
            if dict(poll.poll()).get(source.fileno(), 0) & select.POLLERR:
                sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                raise ConnectionResetError from None


def _pump(source: socket.socket, sink: socket.socket) -> None:
    try:
        while piece := source.recv(1 << 18):
            _pass_on(piece, source, sink)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Balancer:
    """Gives each connection to the next replica that answers."""

    def __init__(
        self, front: Namespace | None, hub: Namespace, targets: Callable[[], list[tuple[str, int]]]
    ) -> None:
        self._hub, self._targets, self._turns = hub, targets, itertools.count()
        with inside(front):
            self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _dial(self) -> socket.socket | None:
        targets, turn = self._targets(), next(self._turns)
        for step in range(len(targets)):
            with contextlib.suppress(OSError):
                return self._hub.connect(*targets[(turn + step) % len(targets)], timeout=2)
        return None

    def _serve(self, client: socket.socket) -> None:
        with client:
            if not (replica := self._dial()):
                return
            with replica:
                replica.settimeout(None)
                for end in client, replica:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                back = threading.Thread(target=_pump, args=(replica, client), daemon=True)
                back.start()
                _pump(client, replica)
                back.join()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
