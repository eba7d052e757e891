"""Samples the rows, prints the table and writes the JSON."""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import pkgutil
import platform
import re
import statistics
import sys
from pathlib import Path
from typing import Any

import rows
from harness import ACCEL, BUILD, VMM
from rig import Rig, Row, Unavailable

WARM_UP_ROUNDS = 2


def summarize(samples: list[float]) -> dict[str, Any]:
    ordered = sorted(samples)
    return {
        "median_ms": statistics.median(ordered),
        "p95_ms": ordered[math.ceil(0.95 * len(ordered)) - 1],
        "samples_ms": samples,
    }


def measure(row: Row, rounds: int) -> dict[str, Any]:
    """The sides take turns, and turns at going first, so that drift and caches favour neither."""
    sides = {"berth": row.berth, "baseline": row.baseline}
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(WARM_UP_ROUNDS + rounds):
        for name in sorted(sides, reverse=number % 2 == 1):
            samples[name].append(sides[name]() * 1000)
    berth, baseline = (summarize(samples[name][WARM_UP_ROUNDS:]) for name in sides)
    return {
        "title": row.title,
        "berth": berth,
        "baseline": {"name": row.baseline_name, **baseline},
        "ratio": berth["median_ms"] / baseline["median_ms"],
        "target": row.target,
        "remark": row.remark and row.remark(),
    }


def missed(result: dict[str, Any]) -> bool:
    return result["target"] is not None and result["ratio"] > result["target"]


def print_table(results: list[dict[str, Any]]) -> None:
    def times(side: dict[str, Any]) -> str:
        return f"{side['median_ms']:.1f} / {side['p95_ms']:.1f}"

    table = [["", "berth, ms (median / p95)", "Baseline", "Baseline, ms", "Ratio", "Target"]]
    for result in results:
        baseline = result["baseline"]
        verdict = "missed" if missed(result) else "met"
        target = "" if result["target"] is None else f"{result['target']}, {verdict}"
        cells = [times(result["berth"]), baseline["name"], times(baseline)]
        table.append([result["title"], *cells, f"{result['ratio']:.2f}", target])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    for remark in filter(None, (result["remark"] for result in results)):
        print(f"\n{remark}")


def describe_host() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model and model[1],
        "cores": os.cpu_count(),
        "kernel": platform.release(),
        "load": os.getloadavg()[0],
        "vmm": VMM,
        "accel": ACCEL,
    }


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(description="Times berth beside its baselines.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(known)}; or all")
    parser.add_argument("--rounds", type=int, default=30, help="samples of each side (30)")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE")
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"no row is named {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds is at least 1")

    host = describe_host()
    results, skipped = {}, {}
    with Rig() as rig:
        for name in options.rows or known:
            print(f"measuring {name}", file=sys.stderr)
            try:
                row = importlib.import_module(f"rows.{name}").make(rig)
                results[name] = measure(row, options.rounds)
            except Unavailable as why:
                skipped[name] = str(why)
                print(f"skipped {name}: {why}", file=sys.stderr)
    print_table(list(results.values()))
    report = {"format": 1, "host": host, "rows": results, "skipped": skipped}
    options.json.write_text(json.dumps(report, indent=2) + "\n")
    return int(options.check and any(map(missed, results.values())))
