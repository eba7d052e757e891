import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path

from bare import running
from harness import Process
from rig import Rig, Row

# Enough that what they share, such as libraries, weighs as on a host in use.
COUNT = 10
SETTLE_S = 1


def mib_each(processes: Iterable[Process]) -> float:
    time.sleep(SETTLE_S)
    texts = [Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in processes]
    return sum(int(re.findall(r"Pss:\s*(\d+)", text)[0]) for text in texts) / 1024 / COUNT


def make(rig: Rig) -> Row:
    server = rig.server(0)

    def sandboxes() -> float:
        keepers = [server.keeper(server.api.create()) for _ in range(COUNT)]
        size = mib_each([p for keeper in keepers if keeper for p in (keeper, *keeper.children())])
        server.api.clear()
        return size

    def bare_vms() -> float:
        with contextlib.ExitStack() as stack:
            return mib_each([stack.enter_context(running(rig.base)).vmm() for _ in range(COUNT)])

    return Row(
        "Memory of an idle sandbox", sandboxes, "the bare VMM", bare_vms, 1.15, rounds=3, unit="MiB"
    )
