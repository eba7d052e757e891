"""A memory limit that the kernel enforces on a server and all that it starts."""

from __future__ import annotations

import os
import re
import uuid
from pathlib import Path


def own_memory_cgroup() -> Path | None:
    """On cgroup v1 only: on v2 a group that has processes cannot hand a controller down."""
    found = re.search(r"^\d+:memory:/(.*)$", Path("/proc/self/cgroup").read_text(), re.MULTILINE)
    top = Path("/sys/fs/cgroup/memory")
    own = found and next((path for path in (top / found[1], top) if path.exists()), None)
    return own if own and os.access(own, os.W_OK) else None


class MemoryLimit:
    def __init__(self, parent: Path, mib: int) -> None:
        self.path = parent / f"berth-test-{uuid.uuid4().hex[:8]}"
        self.path.mkdir()
        self.set(mib)

    def set(self, mib: int) -> None:
        (self.path / "memory.limit_in_bytes").write_text(str(mib << 20))

    def wrapper(self) -> list[str]:
        """Words to put before a command."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self.path / "cgroup.procs")]

    def close(self) -> None:
        self.path.rmdir()
