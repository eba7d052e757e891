"""Outside services for a guest to talk to, with a certificate authority of their own."""

from __future__ import annotations

import http.server
import socketserver
import ssl
import subprocess
from pathlib import Path
from typing import Any


class Authority:
    """Give `certificate` to --upstream-ca."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.certificate = self._make("authority", "-addext", "keyUsage=keyCertSign")

    def _make(self, name: str, *options: Any) -> Path:
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        path = self.folder / f"{name}.pem"
        files = ["-out", path, "-keyout", path.with_suffix(".key")]
        subprocess.run(
            [*request.split(), "-subj", f"/CN={name}", *files, *options],
            check=True,
            capture_output=True,
        )
        return path

    def issue(self, *hosts: str) -> Path:
        """The key is beside it, with the suffix .key."""
        names = ",".join(f"DNS:{host}" for host in hosts)
        issuer = ["-CA", self.certificate, "-CAkey", self.certificate.with_suffix(".key")]
        return self._make(
            hosts[0],
            *issuer,
            "-addext",
            f"subjectAltName={names}",
            "-addext",
            "basicConstraints=CA:FALSE",
        )


class Site(http.server.ThreadingHTTPServer):
    """HTTPS if it has a certificate. Its handlers put what they saw in `seen`."""

    def __init__(self, *arguments: Any, certificate: Path | None = None) -> None:
        super().__init__(*arguments)
        self.seen: list[Any] = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def server_bind(self) -> None:
        """Without the base class's look-up of its own name."""
        socketserver.TCPServer.server_bind(self)

    def handle_error(self, *_: Any) -> None:
        """Tests cut connections."""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(
        self, body: bytes = b"", status: int = 200, headers: dict[str, str] | None = None
    ) -> None:
        self.begin(status, {"Content-Length": str(len(body)), **(headers or {})})
        self.wfile.write(body)

    def send_chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_: Any) -> None:
        pass
