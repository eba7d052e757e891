"""A network namespace with no uplink, where a broken guard can reach nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from socketserver import BaseServer
from typing import Any

from .settings import scaled

CLONE_NEWNET = 0x40000000
OWN_NAMESPACE = "/proc/thread-self/ns/net"
libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextlib.contextmanager
def _coming_back() -> Iterator[None]:
    outside = os.open(OWN_NAMESPACE, os.O_RDONLY)
    try:
        yield
    finally:
        if os.fstat(outside).st_ino != os.stat(OWN_NAMESPACE).st_ino:
            _check(libc.setns(outside, CLONE_NEWNET))
        os.close(outside)


class Namespace:
    """Sockets, threads and processes made under `with namespace.entered():` stay inside."""

    def __init__(self) -> None:
        with _coming_back():
            _check(libc.unshare(CLONE_NEWNET))
            self._descriptor = os.open(OWN_NAMESPACE, os.O_RDONLY)
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(os.close, self._descriptor)
        self.ip("link", "set", "lo", "up")

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Moves the calling thread, and no other."""
        with _coming_back():
            _check(libc.setns(self._descriptor, CLONE_NEWNET))
            yield

    def run(self, *argv: Any, timeout: float = 60, **options: Any) -> Any:
        options = {"check": True, "capture_output": True, "text": True, **options}
        with self.entered():
            return subprocess.run([str(a) for a in argv], timeout=scaled(timeout), **options)

    def ip(self, *arguments: str) -> Any:
        return self.run(shutil.which("ip") or "/sbin/ip", *arguments)

    def path(self) -> str:
        """For `ip ... netns`."""
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def set(self, setting: str, value: int) -> None:
        """One of the namespace's own settings, such as ipv4/ip_forward."""
        with self.entered(), open(f"/proc/sys/net/{setting}", "w") as file:
            file.write(str(value))

    def add_address(self, address: str) -> None:
        """Makes an address local. To berth it is then one of the host's own."""
        self.ip("address", "add", address, "dev", "lo")

    def spawn(self, *argv: Any, **options: Any) -> subprocess.Popen[Any]:
        """Starts a program that is killed when the namespace closes."""
        with self.entered():
            process = subprocess.Popen([str(a) for a in argv], **options)
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def serve(self, server_class: Any, address: tuple[str, int], handler: Any) -> Any:
        """Runs a socketserver or http.server class in a thread until the namespace closes."""
        with self.entered():
            server: BaseServer = server_class(address, handler)
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self._cleanup.callback(server.server_close)
        self._cleanup.callback(server.shutdown)
        return server

    def connect(self, host: str, port: int, timeout: float = 10) -> socket.socket:
        with self.entered():
            return socket.create_connection((host, port), scaled(timeout))

    def close(self) -> None:
        self._cleanup.close()


def inside(namespace: Namespace | None) -> contextlib.AbstractContextManager[None]:
    return namespace.entered() if namespace else contextlib.nullcontext()
