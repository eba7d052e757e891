"""Times this build beside another one, in interleaved rounds.

build/venv/bin/python bench/compare.py OTHER_BUILD [ROUNDS]

OTHER_BUILD is a build folder that holds `berth`, and a home named `prepared` that it has set up.
"""

from __future__ import annotations

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "e2e"))

import harness.home
import harness.server
from rig import Client, Rig, Side, run_true

DEFAULT_ROUNDS = 100


@contextlib.contextmanager
def using(build: Path) -> Iterator[None]:
    """The servers that start meanwhile are that build's."""
    with (
        mock.patch.object(harness.server, "BERTH", build / "berth"),
        mock.patch.object(harness.home, "PREPARED", build / "prepared"),
    ):
        yield


def sides_of(rig: Rig) -> dict[str, Side]:
    rig.server(1)
    sandbox = rig.server(0).api.create()
    return {
        "Pooled create and true": lambda: rig.time_create(1, run_true),
        "Unpooled create and true": lambda: rig.time_create(0, run_true),
        "A command": lambda: time_command(rig, sandbox),
    }


def time_command(rig: Rig, sandbox: str) -> float:
    with Client(rig.server(0)) as client:
        start = time.perf_counter()
        run_true(client, sandbox)
        return time.perf_counter() - start


def main(other_build: str, rounds: str = str(DEFAULT_ROUNDS)) -> None:
    with Rig() as rig, Rig() as other_rig:
        with using(Path(other_build).resolve()):
            other = sides_of(other_rig)
        for title, side in sides_of(rig).items():
            samples: dict[Side, list[float]] = {side: [], other[title]: []}
            for number in range(int(rounds)):
                # Each goes first in half of the rounds.
                for each in list(samples)[:: 1 if number % 2 else -1]:
                    samples[each].append(each())
            ours, theirs = (1000 * statistics.median(times) for times in samples.values())
            print(f"{title}: {ours:.1f} ms beside {theirs:.1f} ms, {ours / theirs:.2f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
