"""The BERTH_TEST_* variables, and waiting that obeys them."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

REPOSITORY = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BERTH_TEST_BUILD") or REPOSITORY / "build").resolve()
BERTH = BUILD / "berth"
# A home in which `berth setup` has run. Test homes are made beside it, of hard links.
PREPARED = Path(os.environ.get("BERTH_TEST_PREPARED") or BUILD / "prepared").resolve()
VMM = os.environ.get("BERTH_TEST_VMM") or "qemu"
ACCEL = os.environ.get("BERTH_TEST_ACCEL") or "tcg"
# With 1, each test that can has two replicas and three nodes in place of its server.
ON_CLUSTER = os.environ.get("BERTH_TEST_CLUSTER") == "1"
# With 1, this host is the emulated one of tools/kvm-testbed.
NESTED = os.environ.get("BERTH_TEST_NESTED") == "1"
# A file of outcomes. Tests that have passed according to it are not run again.
RECORD = os.environ.get("BERTH_TEST_RECORD")
# The folder in which the last release is built.
RELEASED = os.environ.get("BERTH_TEST_RELEASED")
# BERTH_TEST_WORKERS is how many tests tools/test runs at once; it is 2 unless set.
SLOWDOWN = float(os.environ.get("BERTH_TEST_SLOWDOWN") or 1)

if "auto" in (VMM, ACCEL):
    raise ValueError("BERTH_TEST_VMM and BERTH_TEST_ACCEL must name what is tested, not 'auto'")


def scaled(seconds: float) -> float:
    """A timeout for this host. Every timeout that the harness takes is scaled already."""
    return seconds * SLOWDOWN


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = 60) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + scaled(timeout)
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {scaled(timeout):g} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
