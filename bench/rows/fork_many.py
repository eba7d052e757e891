import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from bare import base_of, running, time_restores
from forks import CHANGE_PAGES, btrfs_server
from rig import Client, Rig, Row, first_reply

COUNT = 16


def make(rig: Rig) -> Row:
    server = btrfs_server(rig)
    sandbox = server.api.create()
    rig.row.callback(server.api.delete, sandbox)
    base = base_of(server, sandbox)
    bare = rig.row.enter_context(running(base))
    server.api.output(sandbox, CHANGE_PAGES)
    bare.time("run", "sh", "-c", CHANGE_PAGES)

    def greet(child: str) -> None:
        # A connection that was opened before the fork could idle past the server's limit.
        with Client(server) as client:
            first_reply(client, child)

    def fork() -> float:
        with Client(server) as client, ThreadPoolExecutor(COUNT) as threads:
            start = time.perf_counter()
            forked = client.post(f"/v1/sandboxes/{sandbox}:fork", {"count": COUNT})
            children = [child["sandbox_id"] for child in forked["children"]]
            list(threads.map(greet, children))
            elapsed = time.perf_counter() - start
        for child in children:
            server.api.delete(child)
        return elapsed

    def snapshot_and_restore() -> float:
        snapshot = server.home / "node/bare/snapshot"
        snapshot.mkdir(parents=True)
        shutil.copy(base / "manifest.json", snapshot)
        elapsed = bare.time("save-changes", snapshot) + time_restores(snapshot, COUNT)
        shutil.rmtree(snapshot.parent)
        return elapsed

    return Row(
        f"Fork {COUNT}, to each one's first reply",
        fork,
        f"a snapshot and {COUNT} bare restores",
        snapshot_and_restore,
        1.1,
        rounds=5,
    )
