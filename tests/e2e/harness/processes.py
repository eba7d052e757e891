"""Finds the processes that belong to one home, so that only those are ever signalled."""

from __future__ import annotations

import contextlib
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

OUR_PROGRAMS = ("berth", "qemu", "firecracker")


@dataclass(frozen=True)
class Process:
    """The start time tells it from a later process with the same pid."""

    pid: int
    started: int
    name: str = field(compare=False)
    parent: int = field(compare=False)

    @staticmethod
    def of(pid: int) -> Process | None:
        try:
            head, _, tail = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
        except OSError:
            return None
        fields = tail.split()
        # A leader shows as a zombie while its other threads still hold the descriptors.
        if not fields or (fields[0] in "ZX" and int(fields[17]) <= 1):
            return None
        return Process(pid, int(fields[19]), head.partition("(")[2], int(fields[1]))

    def alive(self) -> bool:
        return Process.of(self.pid) == self

    def kill(self, number: int = signal.SIGKILL) -> None:
        if self.alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def children(self) -> list[Process]:
        return [process for process in every_process() if process.parent == self.pid]

    def uses(self, folder: Path) -> bool:
        """Whether it works in the folder or has something in it open."""
        links = [f"/proc/{self.pid}/cwd"]
        with contextlib.suppress(OSError):
            links += [entry.path for entry in os.scandir(f"/proc/{self.pid}/fd")]
        for link in links:
            with contextlib.suppress(OSError):
                if f"{os.readlink(link)}/".startswith(f"{folder}/"):
                    return True
        return False


def every_process() -> list[Process]:
    found = (Process.of(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


def processes_of(home: Path) -> set[Process]:
    """Servers, keepers and VMMs that use the home, and all that they started."""
    everyone = every_process()
    found = {p for p in everyone if p.name.startswith(OUR_PROGRAMS) and p.uses(home)}
    while True:
        parents = {process.pid for process in found}
        more = {process for process in everyone if process.parent in parents} - found
        if not more:
            return found
        found |= more
