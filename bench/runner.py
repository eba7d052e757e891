"""Samples the rows, prints the table and writes the JSON and the plot."""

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
from harness.settings import NESTED
from plot import draw
from rig import Rig, Row, Unavailable
from soak import has_grown, soak

WARM_UP_ROUNDS = 2


def summarize(samples: list[float]) -> dict[str, Any]:
    ordered = sorted(samples)
    return {
        "median": statistics.median(ordered),
        "p95": ordered[math.ceil(0.95 * len(ordered)) - 1],
        "samples": samples,
    }


def measure(row: Row, rounds: int) -> dict[str, Any]:
    """The sides take turns, and turns at going first, so that drift and caches favour neither."""
    sides = {"berth": row.berth, "baseline": row.baseline}
    samples: dict[str, list[float]] = {name: [] for name in sides}
    warm_up = 1 if row.rounds else WARM_UP_ROUNDS
    for number in range(warm_up + min(rounds, row.rounds or rounds)):
        for name in sorted(sides, reverse=number % 2 == 1):
            samples[name].append(sides[name]() * (1000 if row.unit == "ms" else 1))
    berth, baseline = (summarize(samples[name][warm_up:]) for name in sides)
    return {
        "title": row.title,
        "unit": row.unit,
        "berth": berth,
        "baseline": {"name": row.baseline_name, **baseline},
        "ratio": berth["median"] / baseline["median"],
        "target": row.target,
        "remark": row.remark and row.remark(),
    }


def missed(result: dict[str, Any]) -> bool:
    return result["target"] is not None and result["ratio"] > result["target"]


def print_table(results: list[dict[str, Any]]) -> None:
    def figures(side: dict[str, Any], unit: str) -> str:
        return f"{side['median']:.1f} / {side['p95']:.1f} {unit}"

    table = [["", "berth (median / p95)", "Baseline", "", "Ratio", "Target"]]
    for result in results:
        baseline = result["baseline"]
        verdict = "missed" if missed(result) else "met"
        target = "" if result["target"] is None else f"{result['target']}, {verdict}"
        unit = result["unit"]
        cells = [figures(result["berth"], unit), baseline["name"], figures(baseline, unit)]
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
        "nested_emulation": NESTED,
    }


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(description="Times berth beside its baselines.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(known)}; or all")
    parser.add_argument("--rounds", type=int, default=30, help="samples of each side (30)")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE")
    parser.add_argument("--check", action="store_true", help="exit 1 on a miss, a skip or growth")
    parser.add_argument(
        "--soak", nargs=2, type=int, metavar=("AT_ONCE", "CYCLES"), help="in place of the rows"
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"no row is named {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds is at least 1")

    host = describe_host()
    if options.soak:
        with Rig() as rig:
            found = soak(rig, *options.soak)
        soaked = {"format": 2, "host": host, "soak": found}
        options.json.write_text(json.dumps(soaked, indent=2) + "\n")
        print("Grew:", ", ".join(has_grown(found)) or "nothing")
        return int(options.check and bool(has_grown(found)))

    results, skipped = {}, {}
    with Rig() as rig:
        for name in options.rows or known:
            print(f"measuring {name}", file=sys.stderr)
            try:
                with rig.row:
                    row = importlib.import_module(f"rows.{name}").make(rig)
                    results[name] = measure(row, options.rounds)
            except Unavailable as why:
                skipped[name] = str(why)
                print(f"skipped {name}: {why}", file=sys.stderr)
    how = "KVM under nested emulation" if NESTED else {"tcg": "emulation", "kvm": "KVM"}[ACCEL]
    print(f"On {VMM}, with {how}:\n")
    print_table(list(results.values()))
    report = {"format": 2, "host": host, "rows": results, "skipped": skipped}
    options.json.write_text(json.dumps(report, indent=2) + "\n")
    options.json.with_suffix(".svg").write_text(draw(results))
    return int(options.check and (bool(skipped) or any(map(missed, results.values()))))
