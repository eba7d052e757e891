import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from bare import base_of, running
from forks import btrfs_server
from harness import scaled
from rig import Client, Rig, Row

CHANGE_PAGES = ["sh", "-c", "head -c 64M /dev/zero | tr -c x y >/dev/shm/changed"]
# On a slower host, the same rate would leave no CPU for the fork.
TICKER = f"import os, time\nwhile True: os.write(1, b'.'); time.sleep({scaled(0.005)})"


def make(rig: Rig) -> Row:
    server = btrfs_server(rig)
    sandbox = server.api.create(resources={"memory_mib": 2048})
    rig.row.callback(server.api.delete, sandbox)
    bare = rig.row.enter_context(running(base_of(server, sandbox)))
    server.api.output(sandbox, CHANGE_PAGES)
    bare.time("run", *CHANGE_PAGES)

    def longest_silence() -> float:
        """Of a process in the source, as a client of its output sees it."""
        with Client(server) as listener, ThreadPoolExecutor(1) as thread:
            arrivals, fork = [], None
            for line in listener.stream(sandbox, "python3", "-c", TICKER):
                if b"data_base64" not in line:
                    continue
                arrivals.append(time.perf_counter())
                if len(arrivals) == 50:
                    fork = thread.submit(server.api.fork, sandbox)
                if fork and fork.done():
                    break
        assert fork and fork.result()
        server.api.run(sandbox, ["pkill", "python3"])
        for other in server.api.sandboxes():
            if other["origin_sandbox_id"] == sandbox:
                server.api.delete(other["id"])
        return max(later - earlier for earlier, later in itertools.pairwise(arrivals[49:]))

    return Row(
        "A fork's pause, 64 MiB of 2 GiB changed",
        longest_silence,
        "the VMM's full snapshot",
        lambda: bare.time("save-all"),
        0.1,
        rounds=5,
    )
