"""Points E2B's SDKs at a server, as a user does."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import pytest

from .namespace import inside
from .server import Server
from .settings import NESTED, REPOSITORY, scaled


@contextlib.contextmanager
def as_client_of(server: Server, monkeypatch: Any) -> Iterator[None]:
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in json.loads(server.berth("env", "--json").stdout).items():
        monkeypatch.setenv(name, value)
    with inside(server.namespace):
        yield


def run_javascript(scenario: str) -> None:
    if NESTED and subprocess.run(["node", "--version"], capture_output=True).returncode:
        pytest.skip("this Node.js needs libraries that the emulated host lacks")
    version = subprocess.check_output(["node", "--version"], text=True)
    if int(version[1:].split(".")[0]) < 20:
        pytest.skip(f"E2B's SDK needs Node.js 20, and this is {version.strip()}")
    ran = subprocess.run(
        ["node", REPOSITORY / "tests/e2e/programs/e2b_sdk.mjs", scenario],
        env={**os.environ, "NODE_PATH": str(REPOSITORY / "build/node/node_modules")},
        capture_output=True,
        text=True,
        timeout=scaled(240),
    )
    assert ran.stdout == "passed\n", ran.stderr
