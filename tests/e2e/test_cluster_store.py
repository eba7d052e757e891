"""The store's unit tests, on a real PostgreSQL."""

import contextlib
import os
import re
import subprocess

import pytest
from harness import BUILD
from harness.postgres import Postgres

pytestmark = pytest.mark.slow


def run_suite(postgres, name):
    """Does to the server what the suite asks."""
    environment = os.environ | {"BERTH_TEST_DATABASE": postgres.new_database()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([BUILD / "tests" / name], env=environment, **pipes) as suite,
        contextlib.ExitStack() as freeze,
    ):
        actions = {
            "start": postgres.start,
            "stop": postgres.stop,
            "crash": lambda: postgres.stop(crash=True),
            "freeze": lambda: freeze.enter_context(postgres.frozen()),
            "thaw": freeze.close,
        }
        for line in suite.stdout:
            print(line, end="")
            if line.startswith("please "):
                actions[line.split()[1]]()
                print("done", file=suite.stdin, flush=True)
    assert suite.returncode == 0


def shared_statements():
    """The constants in the compiled queries, but for those of one driver."""
    for path in (BUILD / "src/server/store/libstore.a.p").glob("*.o"):
        if not path.name.startswith(("sqlite_", "postgres_", "copy.")):
            pattern = rb"((?:SELECT|INSERT|UPDATE|DELETE FROM|WITH) [ -~]+)\0"
            yield from (found.decode() for found in re.findall(pattern, path.read_bytes()))


def was_run(statement, seen):
    """A mark such as @names stands for the columns of a sandbox's settings."""
    pattern = ".+".join(re.escape(part) for part in re.split(r"@[a-z]+", statement))
    return any(re.fullmatch(pattern, each) for each in seen)


def test_cluster_store_runs_every_statement_on_postgresql():
    logging = {"log_statement": "all", "log_parameter_max_length": "0"}
    with contextlib.closing(Postgres(**logging)) as postgres:
        postgres.start()
        for suite in ("", "_sandboxes", "_projects", "_nodes"):
            run_suite(postgres, f"test_store{suite}")
        seen = set(re.findall(r"execute s\d+: (.*)", postgres.log.read_text()))
        migrations = "".join(re.findall(r"statement: (.*)", postgres.log.read_text()))
    statements = set(shared_statements())
    assert len(statements) > 80
    # A migration runs as one script, and the search finds its tail if it changes rows.
    unseen = {
        each
        for each in statements
        if not was_run(each, seen) and not (each.endswith(";") and each in migrations)
    }
    assert not unseen, f"add to tests/unit/test_store_*.c: {unseen}"


def test_cluster_store_is_shared_and_outlives_faults():
    # Only a commit that waits for the disk then survives a crash.
    with contextlib.closing(Postgres(wal_writer_delay="10s", synchronous_commit="off")) as postgres:
        run_suite(postgres.start(), "test_store_cluster")
