"""What the fork rows share: sandboxes on btrfs, and the time of one fork."""

from __future__ import annotations

import contextlib
import functools
import time

from harness import Server, why_not
from rig import Client, Rig, Side, Unavailable, first_reply

CHANGE_PAGES = "head -c 16M /dev/urandom >/dev/shm/changed"


@functools.cache
def btrfs_server(rig: Rig) -> Server:
    if reason := why_not("btrfs"):
        raise Unavailable(reason)
    return rig.enter_context(
        contextlib.closing(Server(config={"pool": 0}, disk=("btrfs", 16384)))
    ).start()


def fork_side(server: Server, sandbox: str) -> Side:
    def sample() -> float:
        server.api.output(sandbox, CHANGE_PAGES)
        with Client(server) as client:
            start = time.perf_counter()
            child = client.post(f"/v1/sandboxes/{sandbox}:fork", {"count": 1})["children"][0][
                "sandbox_id"
            ]
            first_reply(client, child)
            elapsed = time.perf_counter() - start
        server.api.delete(child)
        return elapsed

    return sample
