"""Requests that stay open."""

import re
import select
import socket
import time
from urllib.parse import urlsplit

from .namespace import inside
from .settings import scaled

ENDED = select.POLLRDHUP | select.POLLHUP | select.POLLERR


class Call:
    """A request on a socket of its own, of whose reply only the beginning is read."""

    def __init__(self, api, method, target, headers, body=b"", holds_back=0):
        address = urlsplit(api.url)
        with inside(api.namespace):
            self.socket = socket.create_connection((address.hostname, address.port), scaled(60))
        fields = {"Host": address.netloc, "Content-Length": len(body) + holds_back, **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
        self.socket.sendall(f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        self.head = self.body = ""

    def read(self):
        data = b""
        while b"\r\n\r\n" not in data:
            data += self.socket.recv(4096) or b"\r\n\r\n"
        head, _, body = data.partition(b"\r\n\r\n")
        self.head = head.decode()
        length = re.search(r"(?i)content-length: (\d+)", self.head)
        while length and len(body) < int(length[1]):
            body += self.socket.recv(1 << 16)
        self.body = body.decode(errors="replace")
        return self

    @property
    def status(self):
        return int(self.head.split()[1])

    @property
    def streams(self):
        return not self.head or self.status == 101 or "chunked" in self.head

    def ends_by(self, deadline):
        poll = select.poll()
        poll.register(self.socket, ENDED)
        return bool(poll.poll(max(0, deadline - time.monotonic()) * 1000))

    def ends(self):
        return self.ends_by(time.monotonic() + scaled(1))

    def is_open(self):
        return not self.ends_by(time.monotonic() + 0.5)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def follow_events(api, token):
    headers = bearer(token) | {"Accept": "text/event-stream"}
    return Call(api, "GET", "/v1/events", headers).read()
