import contextlib
import sqlite3
import time

from rig import Rig, Row

RESTORE_SHARE = 0.05


def make(rig: Rig) -> Row:
    database = sqlite3.connect(rig.server(1).scratch / "commits.db", isolation_level=None)
    rig.row.enter_context(contextlib.closing(database))
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (n)")

    def commit_and_share() -> float:
        start = time.perf_counter()
        database.execute("INSERT INTO t VALUES (1)")
        return time.perf_counter() - start + RESTORE_SHARE * rig.time_bare_restore()

    return Row(
        "Create alone, pool hit",
        lambda: rig.time_create(1, lambda *_: None),
        "a commit and 0.05 of a bare restore",
        commit_and_share,
        1,
    )
