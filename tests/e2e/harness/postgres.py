"""A real PostgreSQL of the test's own."""

from __future__ import annotations

import contextlib
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .namespace import Namespace, inside
from .processes import Process
from .settings import BUILD, REPOSITORY, scaled, wait_until

NOBODY = 65534


def find_programs() -> Path:
    """Those that tools/test unpacked, or else the host's."""
    for packages in (BUILD / "packages", REPOSITORY / "build/packages"):
        for found in packages.glob("postgresql-[0-9]*/usr/lib/postgresql/*/bin/postgres"):
            return found.parent
    for found in Path("/usr/lib/postgresql").glob("*/bin/postgres"):
        return found.parent
    raise FileNotFoundError("there is no PostgreSQL; tools/test --slow unpacks one")


class Postgres:
    """Listens on `host`, which in a namespace may be any of its addresses. Its collation is not
    bytewise, as most databases' is not. `settings` are lines of postgresql.conf."""

    def __init__(
        self, namespace: Namespace | None = None, host: str = "127.0.0.1", **settings: str
    ) -> None:
        self.namespace, self.host = namespace, host
        self.folder = Path(tempfile.mkdtemp(prefix="berth-postgres-"))
        self.log = self.folder / "log"
        self.password = secrets.token_hex(12)
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count()
        self._account: dict[str, Any] = {"cwd": self.folder}
        with inside(namespace), socket.create_server((host, 0)) as probe:
            self.port = probe.getsockname()[1]
        if os.geteuid() == 0:
            os.chown(self.folder, NOBODY, NOBODY)
            self._account |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self._programs = self._within_reach(find_programs())
        self._initialise(settings)

    def _within_reach(self, programs: Path) -> Path:
        """A checkout may be closed to the account that runs the server."""
        if programs.is_relative_to("/usr"):
            return programs
        root = programs.parents[4]
        shutil.copytree(root / "usr", self.folder / "usr", symlinks=True)
        return self.folder / programs.relative_to(root)

    def _initialise(self, settings: dict[str, str]) -> None:
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        argv = [str(self._programs / "initdb"), "--pgdata=data", "--username=berth", "--no-sync"]
        argv += ["--pwfile=password", "--encoding=UTF8", "--locale=C"]
        argv += ["--locale-provider=icu", "--icu-locale=en", "--auth=scram-sha-256"]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, **self._account)
        own = {"listen_addresses": self.host, "port": str(self.port), "shared_buffers": "32MB"}
        own |= {"unix_socket_directories": "", "dynamic_shared_memory_type": "mmap"}
        with open(self.folder / "data/postgresql.conf", "a") as file:
            file.writelines(f"{key} = '{value}'\n" for key, value in (own | settings).items())
        rules = [f"host {database} all all scram-sha-256\n" for database in ("all", "replication")]
        (self.folder / "data/pg_hba.conf").write_text("".join(rules))

    def url(self, database: str) -> str:
        return f"postgresql://berth:{self.password}@{self.host}:{self.port}/{database}"

    def sql(self, statement: str, database: str = "postgres", port: int = 0) -> str:
        """Rows as psql prints them, with | between columns. `port` may be a pooler's."""
        client = {
            "PGHOST": self.host,
            "PGPORT": str(port or self.port),
            "PGPASSWORD": self.password,
        }
        with inside(self.namespace):
            return subprocess.run(
                ["psql", "-XAtq", "--username=berth", "--command", statement, database],
                env=os.environ | client,
                check=True,
                capture_output=True,
                text=True,
                timeout=scaled(60),
            ).stdout.strip()

    def new_database(self) -> str:
        """The URL of an empty one."""
        name = f"berth{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_ready(self) -> bool:
        assert self._process and self._process.poll() is None, self.log.read_text()
        with contextlib.suppress(subprocess.CalledProcessError):
            return self.sql("SELECT 1") == "1"
        return False

    def start(self) -> Postgres:
        argv = [str(self._programs / "postgres"), "-D", "data"]
        with inside(self.namespace), open(self.log, "ab") as log:
            self._process = subprocess.Popen(argv, stdout=log, stderr=log, **self._account)
        wait_until(self._is_ready, "PostgreSQL to start")
        return self

    def stop(self, crash: bool = False) -> None:
        """A crash loses what PostgreSQL has not yet written to its log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(scaled(60))
            self._process = None

    def make_standby(self) -> Postgres:
        """A new server, not started yet, that will stream from this one."""
        standby = Postgres(self.namespace, self.host)
        self.stop()
        shutil.rmtree(standby.folder / "data")
        subprocess.run(["cp", "--archive", self.folder / "data", standby.folder], check=True)
        self.start()
        standby.password = self.password
        standby.follow(self)
        return standby

    def follow(self, primary: Postgres) -> None:
        """From its next start. It must have been stopped cleanly."""
        with open(self.folder / "data/postgresql.conf", "a") as file:
            file.write(f"port = {self.port}\nprimary_conninfo = '{primary.url('postgres')}'\n")
        (self.folder / "data/standby.signal").touch()

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        leader = Process.of(self._process.pid) if self._process else None
        assert leader
        leader.kill(signal.SIGSTOP)
        children = leader.children()
        try:
            for child in children:
                child.kill(signal.SIGSTOP)
            yield
        finally:
            for process in [*children, leader]:
                process.kill(signal.SIGCONT)

    def close(self) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)
