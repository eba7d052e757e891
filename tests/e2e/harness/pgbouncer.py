"""A real PgBouncer in front of a test's PostgreSQL."""

from __future__ import annotations

import contextlib
import shutil
import subprocess

from .postgres import NOBODY, Postgres
from .settings import REPOSITORY, wait_until

PACKAGES = REPOSITORY / "build/packages"
PGBOUNCER = PACKAGES / "pgbouncer/usr/sbin/pgbouncer"
PORT = 6432


def start_pgbouncer(postgres: Postgres, **settings: str) -> None:
    """Listens on PORT in the server's namespace, and ends with that."""
    assert postgres.namespace
    folder = postgres.folder
    # The checkout may be closed to the account that runs it.
    for file in PGBOUNCER, *PACKAGES.glob("libc*ares2/usr/lib/*/libcares.so.2"):
        shutil.copy(file, folder)
    (folder / "users").write_text(f'"berth" "{postgres.password}"\n')
    own = {"listen_addr": postgres.host, "listen_port": PORT, "unix_socket_dir": ""}
    own |= {"auth_type": "scram-sha-256", "auth_file": "users"}
    lines = ["[databases]", f"* = host={postgres.host} port={postgres.port}", "[pgbouncer]"]
    lines += [f"{key} = {value}" for key, value in (own | settings).items()]
    (folder / "pgbouncer.ini").write_text("\n".join([*lines, ""]))
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    with postgres.log.open("ab") as log:
        process = postgres.namespace.spawn(
            folder / "pgbouncer",
            "pgbouncer.ini",
            cwd=folder,
            env={"LD_LIBRARY_PATH": str(folder)},
            stderr=log,
            **account,
        )

    def answers() -> bool:
        assert process.poll() is None, postgres.log.read_text()
        with contextlib.suppress(subprocess.CalledProcessError):
            return postgres.sql("SELECT 1", port=PORT) == "1"
        return False

    wait_until(answers, "PgBouncer to start")
