"""A client of the node protocol, for what control does not ask of a lone node."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from .settings import scaled


class NodeError(Exception):
    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(f"{error['reason']}: {error['text']}")
        self.code, self.reason, self.text = error["code"], error["reason"], error["text"]


def _receive(stream: BinaryIO) -> tuple[bytes, Any]:
    kind, length = struct.unpack(">cI", stream.read(5))
    payload = stream.read(length)
    if kind != b"J":
        return kind, payload
    message = json.loads(payload)
    if "error" in message:
        raise NodeError(message["error"])
    return kind, message


class Node:
    def __init__(self, home: Path) -> None:
        self.home = home

    @contextlib.contextmanager
    def _open(self, call: str, arguments: dict[str, Any]) -> Iterator[BinaryIO]:
        request = json.dumps({"call": call, "version": 1, **arguments}).encode()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(scaled(240))
            # The home's path may be too long for a socket's address.
            folder = os.open(self.home / "run", os.O_PATH)
            try:
                connection.connect(f"/proc/self/fd/{folder}/node.sock")
            finally:
                os.close(folder)
            connection.sendall(struct.pack(">cI", b"J", len(request)) + request)
            with connection.makefile("rb") as stream:
                yield stream

    def call(self, call: str, /, **arguments: Any) -> Any:
        with self._open(call, arguments) as stream:
            return _receive(stream)[1]["result"]

    @contextlib.contextmanager
    def holding(self, call: str, /, **arguments: Any) -> Iterator[Any]:
        """For a call whose effect lasts until its caller hangs up."""
        with self._open(call, arguments) as stream:
            yield _receive(stream)[1]["result"]

    def frames(self, call: str, /, **arguments: Any) -> list[Any]:
        """What follows the reply, up to the end frame: bytes, and parsed JSON."""
        frames = []
        with self._open(call, arguments) as stream:
            _receive(stream)
            while (frame := _receive(stream))[0] != b"E":
                frames.append(frame[1])
        return frames
