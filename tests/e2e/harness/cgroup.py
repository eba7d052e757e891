"""A cgroup for each server, as a service manager would give it, on v1 or v2."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import uuid
from pathlib import Path

TOP = Path("/sys/fs/cgroup")
IS_UNIFIED = (TOP / "cgroup.controllers").exists()
# On v2 only a cgroup with no process of its own can limit its children.
OWN_LEAF, SERVER_LEAF = "tests", "berth-server"
WHY_NOT = (
    "it needs root on cgroup v1, and on v2 a cgroup to itself, as `systemd-run --scope -p "
    "Delegate=yes` gives"
)


def _divide(cgroup: Path) -> None:
    wanted = {"cpu", "memory", "pids"} & set((cgroup / "cgroup.controllers").read_text().split())
    (cgroup / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in wanted))


@functools.cache
def parent() -> Path | None:
    """Where servers' cgroups can be made. On v2 this process first moves into a leaf of it."""
    membership = Path("/proc/self/cgroup").read_text()
    if not IS_UNIFIED:
        found = re.search(r"^\d+:memory:/(.*)$", membership, re.MULTILINE)
        places = [TOP / "memory" / found[1], TOP / "memory"] if found else []
        own = next((path for path in places if path.exists()), None)
        return own if own and os.access(own, os.W_OK) else None

    own = TOP / membership.partition("0::/")[2].strip()
    if own.name == OWN_LEAF and "PYTEST_XDIST_WORKER" in os.environ:
        # The process that started this worker has divided the cgroup already.
        return own.parent if (own / "memory.max").exists() else None
    if (own / "cgroup.procs").read_text().split() != [str(os.getpid())]:
        return None
    with contextlib.suppress(OSError):
        (own / OWN_LEAF).mkdir()
        (own / OWN_LEAF / "cgroup.procs").write_text("0")
        _divide(own)
        return own if (own / OWN_LEAF / "memory.max").exists() else None
    return None


class Cgroup:
    def __init__(self, parent: Path) -> None:
        self.path = parent / f"berth-test-{uuid.uuid4().hex[:8]}"
        self.leaf = self.path / SERVER_LEAF if IS_UNIFIED else self.path
        self.leaf.mkdir(parents=True)

    def limit_memory(self, mib: int) -> None:
        name = "memory.max" if IS_UNIFIED else "memory.limit_in_bytes"
        (self.path / name).write_text(str(mib << 20))

    def wrapper(self) -> list[str]:
        """Words to put before a command."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.leaf / "cgroup.procs")]

    def close(self) -> None:
        for folder, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(folder)
