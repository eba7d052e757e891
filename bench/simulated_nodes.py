"""Nodes with no VMs, which answer at once: one at each loopback address that a replica dials.

Usage: simulated_nodes.py CERTIFICATES PORT. Node N is at address_of(N), and has SANDBOXES_EACH.
"""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import itertools
import json
import socket
import ssl
import struct
import sys
import time
from typing import Any

FIRST_ADDRESS = ipaddress.ip_address("127.1.0.0")
SANDBOXES_EACH = 100
TEMPLATE = {"name": "base", "tag": "latest", "digest": "sha256:" + "0" * 64}
revisions = itertools.count(2)


def address_of(node: int) -> str:
    return str(FIRST_ADDRESS + node)


def id_of(node: int, sandbox: int | None = None) -> str:
    kind = "a000" if sandbox is None else "b000"
    return f"00000000-{node:04x}-7000-{kind}-{node * SANDBOXES_EACH + (sandbox or 0):012x}"


def status_of(sandbox: str, revision: int) -> dict[str, Any]:
    return {"sandbox": sandbox, "state": "running", "revision": revision}


def answer(node: int, request: dict[str, Any]) -> dict[str, Any]:
    match request.get("call", "node.lease"):
        case "node.lease" | "node.info":
            room = {"max_sandboxes": 10000, "max_memory_mib": 1 << 24}
            return {"node": id_of(node), "clock_ms": int(time.monotonic() * 1000), **room}
        case "node.watch":
            return {"sandboxes": [status_of(id_of(node, n), 1) for n in range(SANDBOXES_EACH)]}
        case "template.find":
            return TEMPLATE
        case "sandbox.create":
            return status_of(request["sandbox"], next(revisions))
    return {}


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    node = int(ipaddress.ip_address(writer.get_extra_info("sockname")[0])) - int(FIRST_ADDRESS)
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(asyncio.IncompleteReadError, OSError), contextlib.closing(writer):
        writer.write(await reader.readexactly(1))
        while True:
            _, length = struct.unpack(">cI", await reader.readexactly(5))
            request = json.loads(await reader.readexactly(length))
            reply = json.dumps({"result": answer(node, request)}).encode()
            writer.write(struct.pack(">cI", b"J", len(reply)) + reply)


async def main(certificates: str, port: int) -> None:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=f"{certificates}/ca.pem")
    context.load_cert_chain(f"{certificates}/node.pem", f"{certificates}/node.key")
    context.verify_mode, context.num_tickets = ssl.CERT_REQUIRED, 0
    server = await asyncio.start_server(serve, "0.0.0.0", port, ssl=context, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
