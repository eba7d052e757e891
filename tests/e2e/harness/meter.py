"""A relay between a node and the bucket, which notes requests and can stall them."""

from __future__ import annotations

import contextlib
import re
import select
import socket
import socketserver
import time
from typing import Any

from .bucket import PORT, Bucket

PIECE = 1 << 20
YEAR_OF_REPLY = re.compile(rb"(\r\nDate: \w+, \d+ \w+ )(\d+)")


class Meter(socketserver.ThreadingTCPServer):
    """It stalls once `allowance` is used. With `years_ahead`, all in the bucket seems so old."""

    daemon_threads = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.requests: list[str] = []
        self.allowance = float("inf")
        self.years_ahead = 0


class _Relay(socketserver.BaseRequestHandler):
    server: Meter

    def handle(self) -> None:
        with (
            contextlib.suppress(OSError),
            socket.create_connection((self.request.getsockname()[0], PORT)) as bucket,
        ):
            while True:
                source = select.select([self.request, bucket], [], [])[0][0]
                if not (data := source.recv(PIECE)):
                    return
                if source is bucket:
                    self.request.sendall(self._dated(data))
                else:
                    self._note(data)
                    bucket.sendall(data)

    def _note(self, data: bytes) -> None:
        if data.startswith((b"GET /", b"PUT /", b"POST /", b"DELETE /")):
            self.server.requests.append(data.split(b"\r\n")[0].decode())
        self.server.allowance -= len(data)
        while self.server.allowance < 0:
            time.sleep(0.05)

    def _dated(self, data: bytes) -> bytes:
        if not data.startswith(b"HTTP/1.1 "):
            return data
        ahead = self.server.years_ahead
        return YEAR_OF_REPLY.sub(lambda date: b"%s%d" % (date[1], int(date[2]) + ahead), data, 1)


def meter_before(bucket: Bucket) -> Meter:
    meter: Meter = bucket.namespace.serve(Meter, (bucket.address, 0), _Relay)
    return meter
