"""A running VMM as the host sees it, from the records in its sandbox's folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .settings import PREPARED, VMM

# The snapshot's memory, in the root of the VMM's jail.
MEMORY_FILE = "vm/memory" if VMM == "qemu" else "memory"


def record(folder: Path, name: str) -> Any:
    return json.loads((folder / "vm" / f"{name}.json").read_text())


def proc_of(folder: Path) -> Path:
    return Path("/proc", str(record(folder, "process")["pid"]))


def _installed() -> Any:
    return json.loads((PREPARED / "node/firecracker.json").read_text())


def firecracker() -> Path:
    """The binary under test."""
    return PREPARED / "node/engines" / str(_installed()["files"]) / "root/firecracker"


def firecracker_version() -> str:
    return str(_installed()["version"])


def replace_file(path: Path, content: bytes) -> None:
    """With a new inode, since a test's home is made of links to the prepared one."""
    path.unlink()
    path.write_bytes(content)
