import os
from pathlib import Path

from rig import Rig, Row

from .wake import wake_row


def evict(snapshot: Path) -> None:
    for path in snapshot.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def make(rig: Rig) -> Row:
    return wake_row(rig, "Wake to first reply, cold page cache", evict, 1.5)
