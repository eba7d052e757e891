"""A throwaway home, and what its processes logged."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .settings import PREPARED

SHARED = (
    "assets",
    "engines",
    "bases",
    "templates",
    "authorities",
    "kernel.json",
    "firecracker.json",
)
SANITIZER_REPORT = re.compile(
    r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|Sanitizer has encountered|: runtime error: "
    r"|==ERROR: Can't open file"
)


def make_scratch() -> Path:
    """A folder on the prepared home's filesystem, which hard links need."""
    if not (PREPARED / "node" / "kernel.json").exists():
        raise RuntimeError(
            f"{PREPARED} is not a prepared home: use tools/test, or run `berth setup` and set "
            "BERTH_TEST_PREPARED to its BERTH_HOME"
        )
    scratch = Path(tempfile.mkdtemp(prefix="test-", dir=PREPARED.parent))
    scratch.chmod(0o755)
    (scratch / "logs").mkdir()
    # Processes that have dropped root write their sanitizer reports here too.
    (scratch / "logs").chmod(0o1777)
    return scratch


def fill_home(home: Path) -> None:
    (home / "node").mkdir(parents=True)
    for folder in (".", "node"):
        shutil.copymode(PREPARED / folder, home / folder)
    for name in ("FORMAT", "token"):
        shutil.copy(PREPARED / name, home / name)
    for name in SHARED:
        source = PREPARED / "node" / name
        if source.exists():
            how = "--link" if source.stat().st_dev == home.stat().st_dev else "--sparse=always"
            subprocess.run(["cp", "--archive", how, source, home / "node"], check=True)


def keep_logs(home: Path, logs: Path) -> None:
    """A link keeps what a keeper writes while its folder is deleted, such as a leak report."""
    found: list[Path] = []
    with contextlib.suppress(OSError):
        found = [*home.glob("server.log"), *home.glob("node/*/*/keeper.log")]
    for log in found:
        with contextlib.suppress(OSError):
            owner = "detached" if log.parent == home else log.parent.name
            os.link(log, logs / f"{owner}-{log.stat().st_ino}-{log.name}")


def read_logs(logs: Path) -> dict[str, str]:
    paths = sorted(logs.iterdir(), key=lambda path: path.stat().st_mtime)
    return {path.name: path.read_text(errors="replace") for path in paths}
