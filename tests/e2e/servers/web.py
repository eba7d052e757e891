"""Runs in a guest: HTTP and WebSocket on 8000, HTTP on [::1]:8001, and plain TCP on 7000."""

import base64
import hashlib
import http.server
import json
import socket
import socketserver
import threading


class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, body, *headers):
        self.send_response(200)
        for header in (*headers, ("Content-Length", str(len(body)))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.headers["Upgrade"]:
            return self.echo_frames()
        if self.path == "/garbage":
            self.close_connection = True
            return self.wfile.write(b"\0\1 not HTTP")
        if self.path == "/drip":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfirst\n")
            return self.rfile.read()
        seen = json.dumps({"path": self.path, "headers": self.headers.items()}).encode()
        cookies = [("Set-Cookie", "own=1"), ("Set-Cookie", "berth_port=planted")]
        return self.reply(seen, ("Content-Type", "text/html"), *cookies)

    do_HEAD = do_GET

    def do_POST(self):
        """Answers as it reads, so a proxy that sends all before it listens would hang."""
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        while size := int(line := self.rfile.readline(), 16):
            self.wfile.write(line + self.rfile.read(size + 2))
        self.wfile.write(b"0\r\n" + self.rfile.readline())

    def echo_frames(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header(
            "Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        )
        self.send_header("X-Seen", json.dumps(self.headers.values()))
        self.end_headers()
        self.close_connection = True
        while head := self.rfile.read(2):
            more = self.rfile.read({126: 2, 127: 8}.get(head[1] & 127, 0))
            size = int.from_bytes(more) if more else head[1] & 127
            mask = (self.rfile.read(4) * (size // 4 + 1))[:size]
            data = int.from_bytes(self.rfile.read(size)) ^ int.from_bytes(mask)
            self.wfile.write(bytes([head[0], head[1] & 127]) + more + data.to_bytes(size))

    def log_message(self, *_):
        pass


class Shout(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line.upper())
        self.wfile.write(b"after the end")


class Six(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6


for server in (
    http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Web),
    Six(("::1", 8001), Web),
    socketserver.ThreadingTCPServer(("0.0.0.0", 7000), Shout),
):
    threading.Thread(target=server.serve_forever).start()
print("listening", flush=True)
