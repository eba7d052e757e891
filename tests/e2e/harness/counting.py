"""A sandbox that counts aloud, which shows that its processes went on and lost nothing."""

from __future__ import annotations

import json
from typing import Any

from .server import Server
from .settings import wait_until

COUNTER = "i=0; while :; do i=$((i + 1)); echo $i; sleep 0.1; done"


def await_state(cluster: Server, box: str, state: str, reason: str | None = None) -> Any:
    def is_there() -> Any:
        found = cluster.api.sandbox(box)
        return (found["state"], found["state_reason"]) == (state, reason) and found

    return wait_until(is_there, f"{box} to be {state} ({reason})", 120)


def await_stored(cluster: Server, path: str) -> None:
    wait_until(lambda: cluster.api.get(path)["stored_in"] == "bucket", f"{path} to be stored", 120)


def start_counting(cluster: Server, **fields: Any) -> str:
    box = cluster.api.create(**fields)
    cluster.api.command(box, COUNTER, detach=True)
    return box


def lines_of(cluster: Server, box: str) -> Any:
    first = json.loads(cluster.berth("ps", "-a", "--json", box).stdout)[0]["process_id"]
    return cluster.berth("logs", box, first).stdout.split()


def assert_counts_on(cluster: Server, box: str) -> None:
    before = len(lines_of(cluster, box))
    lines = wait_until(lambda: (now := lines_of(cluster, box))[before + 2 :] and now, "more lines")
    assert lines == [str(number + 1) for number in range(len(lines))]
