"""bench/run --soak: many sandboxes at once, then many in turn, watching for what grows."""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import Server
from rig import Client, Rig, at_once, run_true

CLIENTS = 2
PARTS = 10
GROWTH_ALLOWED = 1.2


def crowd(server: Server, count: int) -> dict[str, Any]:
    sandboxes = [server.api.create() for _ in range(count)]
    elapsed, _ = at_once(server, count, lambda client, n: run_true(client, sandboxes[n]))
    live = server.api.get("/v1/server")["live_sandboxes"]
    server.api.clear()
    return {"live": live, "seconds_until_all_answered": round(elapsed, 1)}


def footprint(server: Server) -> dict[str, float]:
    def mib(path: Path) -> float:
        return int(subprocess.check_output(["du", "-sk", path]).split()[0]) / 1024

    figures = {"node_mib": mib(server.home / "node"), "control_mib": mib(server.home / "control")}
    for child in server.children():
        status = Path(f"/proc/{child.pid}/status").read_text()
        name = child.name.removeprefix("berth-")
        figures[f"{name}_rss_mib"] = int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024
        figures[f"{name}_descriptors"] = len(os.listdir(f"/proc/{child.pid}/fd"))
    return figures | {"processes": len(server.processes())}


def cpu_ms(server: Server) -> float:
    """Of the API and the node, so far. Other work on the host disturbs it less than latency."""
    stats = [Path(f"/proc/{child.pid}/stat").read_text().split() for child in server.children()]
    return sum(int(stat[13]) + int(stat[14]) for stat in stats) * 1000 / os.sysconf("SC_CLK_TCK")


def has_grown(report: dict[str, Any]) -> list[str]:
    """What ended higher than after the first tenth. The database keeps a week of history."""
    first, last = report["parts"][0], report["parts"][-1]
    watched = first.keys() - {"cycles", "control_mib"}
    return sorted(key for key in watched if last[key] > first[key] * GROWTH_ALLOWED + 2)


def soak(rig: Rig, at_once_count: int, cycles: int) -> dict[str, Any]:
    config = {
        "max-sandboxes": at_once_count + CLIENTS,
        "max-memory": (at_once_count + CLIENTS) * 512,
    }
    server = rig.enter_context(contextlib.closing(Server(config=config))).start()

    def cycle_on(client: Client, _: int) -> list[float]:
        times = []
        for _ in range(cycles // PARTS // CLIENTS):
            start = time.perf_counter()
            sandbox = client.post("/v1/sandboxes", {"template": "base"})["sandbox_id"]
            run_true(client, sandbox)
            client.reconnect()
            client.request("DELETE", f"/v1/sandboxes/{sandbox}").read()
            times.append(time.perf_counter() - start)
        return times

    report: dict[str, Any] = {"at_once": crowd(server, at_once_count), "parts": []}
    print(report["at_once"], flush=True)
    done = 0
    for _ in range(PARTS):
        cpu_before = cpu_ms(server)
        times = [each for own in at_once(server, CLIENTS, cycle_on)[1] for each in own]
        done += len(times)
        part = {"cycles": done, "median_ms": statistics.median(times) * 1000, **footprint(server)}
        part["server_cpu_ms"] = (cpu_ms(server) - cpu_before) / len(times)
        report["parts"].append(part)
        print(", ".join(f"{key} {round(value, 1)}" for key, value in part.items()), flush=True)
    return report
