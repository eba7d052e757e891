"""A repository of many files, in a sandbox, and what `git status` takes on both sides of it."""

from __future__ import annotations

import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness.workspace import Project
from rig import Rig, Row

FILES, FILES_IN_A_FOLDER = 50_000, 25
CHANGED = "0/0/file-0"


def workspace_row(rig: Rig, command: str, edit: Callable[[Project, int], object]) -> Row:
    folder = Path(rig.row.enter_context(tempfile.TemporaryDirectory()))
    project, edits = Project(rig.server(0), folder), itertools.count()
    project.write(
        {
            f"{number // 1000}/{number // FILES_IN_A_FOLDER}/file-{number}": f"{number}\n" * 50
            for number in range(FILES)
        }
    )
    project.init().write({".env": "ignored\n"})
    box = project.berth("create", "--name", "box", "--workspace", ".", timeout=1800).stdout.strip()
    rig.row.callback(project.server.api.delete, box)

    def carry() -> float:
        edit(project, next(edits))
        start = time.perf_counter()
        listed = project.changes(command, "box")
        elapsed = time.perf_counter() - start
        assert listed == {CHANGED: "changed"}, listed
        return elapsed

    def status() -> float:
        start = time.perf_counter()
        subprocess.run(["git", "status", "--short"], cwd=folder, check=True, capture_output=True)
        project.berth("exec", "box", "--", "git", "status", "--short", timeout=1800)
        return time.perf_counter() - start

    title = f"{command.capitalize()} one changed file of {FILES:,}"
    return Row(title, carry, "git status on both sides", status, 3, rounds=7)
