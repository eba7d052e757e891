import time
from collections.abc import Callable
from pathlib import Path

from rig import Client, Rig, Row, first_reply


def wake_row(rig: Rig, title: str, prepare: Callable[[Path], None], target: float) -> Row:
    """prepare gets the folder of the snapshot that is about to be restored."""
    server = rig.server(0)

    def wake() -> float:
        sandbox = server.api.create()
        server.api.act(sandbox, "suspend")
        prepare(server.folder(sandbox) / "saved")
        with Client(server) as client:
            start = time.perf_counter()
            client.post(f"/v1/sandboxes/{sandbox}:wake", {"cold": False})
            first_reply(client, sandbox)
            elapsed = time.perf_counter() - start
        server.api.delete(sandbox)
        return elapsed

    def restore() -> float:
        prepare(rig.base)
        return rig.time_bare_restore()

    return Row(title, wake, "bare restore", restore, target)


def make(rig: Rig) -> Row:
    return wake_row(rig, "Wake to first reply", lambda _: None, 1.15)
