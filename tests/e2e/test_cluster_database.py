"""A replica on a real PostgreSQL, behind a real PgBouncer or through a failover."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BERTH, Api, Namespace, Process, scaled, wait_until
from harness.cluster_node import make_certificates
from harness.pgbouncer import PGBOUNCER, start_pgbouncer
from harness.pgbouncer import PORT as POOLER_PORT
from harness.postgres import NOBODY, Postgres
from harness.sites import Authority

pytestmark = pytest.mark.slow


@pytest.fixture
def postgres():
    if os.geteuid():
        pytest.skip("making a network namespace needs root")
    with contextlib.closing(Namespace()) as namespace:
        server = Postgres(namespace)
        with contextlib.closing(server):
            yield server.start()


class Replica:
    """It has no node, which its projects do not need."""

    def __init__(self, folder, postgres, *ports, host="127.0.0.1", query=""):
        home, certificates = folder / "home", make_certificates(folder / "certificates")
        hosts = ",".join(f"{host}:{port}" for port in ports)
        flags = {"listen": "127.0.0.1:7420", "node": "127.0.0.1:7421"}
        flags["database"] = f"postgresql://berth@{hosts}/postgres{query}"
        for key, name in {"ca": "ca.pem", "cert": "server.pem", "key": "server.key"}.items():
            flags[f"cluster-{key}"] = certificates / name
        self.log = folder / "log"
        with self.log.open("ab") as log:
            self.process = postgres.namespace.spawn(
                BERTH,
                "serve",
                *(f"--{key}={value}" for key, value in flags.items()),
                env={"BERTH_HOME": str(home), "PGPASSWORD": postgres.password},
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() is not None or "http://" in self.log.read_text())
        token = (home / "token").read_text().strip()
        self.api = Api("http://127.0.0.1:7420", token, postgres.namespace)

    def writes(self, project):
        with contextlib.suppress(OSError):
            return self.api.request("PUT", f"/v1/projects/{project}", json={}).ok

    def reads(self, project):
        return project in self.api.request("GET", "/v1/projects").text


def pooler(postgres, **settings):
    if not PGBOUNCER.exists():
        pytest.skip("there is no PgBouncer; tools/test --slow unpacks one")
    start_pgbouncer(postgres, **settings)


def settings_of_pooled_sessions(postgres):
    """Those of four at once, since each has its own."""
    ask = "SELECT current_setting('synchronous_commit'), current_setting('jit'), pg_sleep(0.5)"
    with ThreadPoolExecutor(4) as pool:
        return set(pool.map(lambda _: postgres.sql(ask, port=POOLER_PORT), range(4)))


@pytest.mark.parametrize("round_robin", ["0", "1"])
def test_a_pooler_that_shares_sessions_is_refused_at_the_start(postgres, tmp_path, round_robin):
    pooler(postgres, pool_mode="transaction", server_round_robin=round_robin)
    assert settings_of_pooled_sessions(postgres) == {"on|on|"}
    replica = Replica(tmp_path, postgres, POOLER_PORT)
    wait_until(lambda: replica.process.poll() is not None or replica.writes("made"), timeout=20)
    assert settings_of_pooled_sessions(postgres) == {"on|on|"}
    assert replica.process.wait(scaled(20)) != 0
    assert "pool_mode = session" in replica.log.read_text()
    assert postgres.password not in replica.log.read_text()


def test_a_pooler_in_session_mode_serves(postgres, tmp_path):
    pooler(postgres, pool_mode="session", server_login_retry="1")
    replica = Replica(tmp_path, postgres, POOLER_PORT)
    wait_until(lambda: replica.writes("made"), "a write")
    postgres.restart(crash=True)
    wait_until(lambda: replica.reads("made"), "a read")


def test_a_replica_finds_its_database_by_name_and_speaks_tls(postgres, tmp_path):
    """All of that happens without root, and under the API's seccomp filter."""
    authority = Authority(postgres.folder)
    certificate = authority.issue("localhost")
    key = certificate.with_suffix(".key")
    os.chown(key, NOBODY, NOBODY)
    postgres.folder.chmod(0o711)
    authority.certificate.chmod(0o644)
    for name, value in {"ssl": "on", "ssl_cert_file": certificate, "ssl_key_file": key}.items():
        postgres.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    postgres.restart()

    query = f"?sslmode=verify-full&sslrootcert={authority.certificate}"
    replica = Replica(tmp_path, postgres, postgres.port, host="localhost", query=query)
    wait_until(lambda: replica.writes("made"), "a write")
    assert postgres.sql("SELECT DISTINCT ssl FROM pg_stat_ssl") == "t"
    postgres.restart(crash=True)
    wait_until(lambda: replica.reads("made"), "a read")


@pytest.mark.parametrize("old_primary", ["restarts as a standby", "only turns read-only"])
def test_a_replica_follows_a_failover(postgres, tmp_path, old_primary):
    with contextlib.closing(postgres.make_standby()) as standby:
        replica = Replica(tmp_path, postgres, postgres.port, standby.start().port)
        wait_until(lambda: replica.writes("before"), "a write")
        wait_until(lambda: standby.sql("SELECT to_regclass('projects')"), "the tables")
        wait_until(lambda: standby.sql("SELECT name FROM projects"), "the standby to catch up")
        assert replica.reads("before")

        # It must not come upon the new primary merely because the old one is down.
        (server,) = Process.of(replica.process.pid).children()
        server.kill(signal.SIGSTOP)
        try:
            if old_primary == "restarts as a standby":
                postgres.stop()
                standby.sql("SELECT pg_promote()")
                postgres.follow(standby)
                postgres.start()
            else:
                postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")
                postgres.sql("SELECT pg_reload_conf()")
                standby.sql("SELECT pg_promote()")
        finally:
            server.kill(signal.SIGCONT)

        wait_until(lambda: replica.writes("after"), "a write on the new primary", 20)
        assert standby.sql("SELECT name FROM projects ORDER BY name") == "after\nbefore"
        wait_until(lambda: replica.reads("after"), "a read on the new primary", 20)
        assert server.alive()
