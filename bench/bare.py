"""The bare VMM of bare.c, and the snapshots that it restores."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, Process, Server
from harness.vm import MEMORY_FILE, proc_of


def base_of(server: Server, sandbox: str) -> Path:
    """The snapshot that it was restored from: the one whose memory its VMM maps."""
    mapped = proc_of(server.folder(sandbox)) / "root" / MEMORY_FILE
    files = server.home.glob("node/bases/*/memory")
    return next(file.parent for file in files if file.samefile(mapped))


class Bare(contextlib.ExitStack):
    """Ready to restore, with its tap and its disk made."""

    def __init__(self, snapshot: Path) -> None:
        super().__init__()
        folder = self.enter_context(tempfile.TemporaryDirectory(dir=snapshot.parents[2]))
        command = [BUILD / "bench" / "bare", snapshot]
        self.process = self.enter_context(
            subprocess.Popen(
                command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )
        self.answer()

    def order(self, *words: object) -> None:
        print(*words, sep="\t", file=self.process.stdin, flush=True)

    def answer(self) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, f"bare exited {self.process.wait()}"
        return int(line) / 1e9

    def time(self, *words: object) -> float:
        self.order(*words)
        return self.answer()

    def vmm(self) -> Process:
        program = Process.of(self.process.pid)
        assert program
        return program.children()[0]


def running(snapshot: Path) -> Bare:
    bare = Bare(snapshot)
    bare.time("restore")
    return bare


def time_restores(snapshot: Path, count: int = 1) -> float:
    """Of so many at once, until the last has answered."""
    with contextlib.ExitStack() as stack:
        bares = [stack.enter_context(Bare(snapshot)) for _ in range(count)]
        start = time.perf_counter()
        for bare in bares:
            bare.order("restore")
        own_times = [bare.answer() for bare in bares]
        return own_times[0] if count == 1 else time.perf_counter() - start
