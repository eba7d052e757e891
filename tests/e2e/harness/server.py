"""A real `berth serve` with a home of its own."""

from __future__ import annotations

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any, ClassVar

import requests

from . import cgroup
from .api import Api
from .disk import Disk
from .home import SANITIZER_REPORT, fill_home, keep_logs, make_scratch, read_logs
from .namespace import Namespace, inside
from .processes import Process, processes_of
from .settings import ACCEL, BERTH, VMM, scaled, wait_until


def start_daemon(
    namespace: Namespace | None, argv: list[str], env: dict[str, str], log: Path
) -> subprocess.Popen[bytes]:
    with inside(namespace), log.open("ab") as file:
        return subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )


class Server:
    """`flags` go to `berth serve`, and `config` to berth.conf. There is no pool unless asked for.

    `home` is the home's path within the scratch folder. `env` reaches the server and the CLI.
    `disk` is a filesystem and a size in MiB, for a home on a disk of its own.
    """

    open_servers: ClassVar[list[Server]] = []

    def __init__(
        self,
        *flags: Any,
        namespace: Namespace | None = None,
        config: dict[str, Any] | None = None,
        env: dict[str, str] | None = None,
        home: str = "home",
        disk: tuple[str, int] | None = None,
    ) -> None:
        self.flags = [str(flag) for flag in flags]
        self._begin(make_scratch(), home, namespace, env)
        self.disk = Disk(self.home, *disk) if disk else None
        self.cgroup = cgroup.Cgroup(parent) if (parent := cgroup.parent()) else None
        with inside(namespace), socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        fill_home(self.home)
        # These are in the file too, so that a server that the CLI starts obeys them.
        self._pinned = {"listen": f"127.0.0.1:{self.port}", "vmm": VMM, "accel": ACCEL}
        settings = {**self._pinned, "pool": 0, **(config or {})}
        (self.home / "berth.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        self.token = (self.home / "token").read_text().strip()
        self.api = Api(self.url, self.token, namespace)
        Server.open_servers.append(self)

    def _begin(
        self, scratch: Path, home: str, namespace: Namespace | None, env: dict[str, str] | None
    ) -> None:
        self.namespace, self.scratch, self.home = namespace, scratch, scratch / home
        self.disk = self.cgroup = None
        self.process: subprocess.Popen[bytes] | None = None
        self.extra_env = dict(env or {})
        self.wrapper: list[str] = []  # a command that the server is started through
        self._logs = scratch / "logs"
        self._seen: set[Process] = set()
        self._clients: list[subprocess.Popen[Any]] = []
        self._reported: set[str] = set()

    def _homes(self) -> list[Path]:
        return [self.home]

    def choose_vmm_itself(self) -> None:
        """Leaves `vmm` and `accel` at their defaults, which only a host under test with KVM may."""
        assert ACCEL == "kvm"
        del self._pinned["vmm"], self._pinned["accel"]
        settings = (self.home / "berth.conf").read_text().splitlines(keepends=True)
        kept = (line for line in settings if not line.startswith(("vmm =", "accel =")))
        (self.home / "berth.conf").write_text("".join(kept))

    def environment(self, local: bool = False) -> dict[str, str]:
        """With `local` there is no BERTH_URL: the CLI finds the home's server, or starts one."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("BERTH_")}
        env["BERTH_HOME"] = str(self.home)
        if not local:
            env.update(BERTH_URL=self.url, BERTH_TOKEN=self.token)
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            env[name] = f"{env.get(name, '')}:log_path={self._logs}/sanitizer".lstrip(":")
        return {**env, **self.extra_env}

    def ready(self) -> bool:
        try:
            return self.api.request("GET", "/readyz", timeout=10).ok
        except requests.RequestException:
            return False

    def start(self) -> Server:
        """Returns once it is ready. Every start uses the same home and port."""
        pinned = [word for key, value in self._pinned.items() for word in (f"--{key}", value)]
        self._launch("serve", *pinned)
        return self

    def _launch(self, command: str, *own_flags: str) -> None:
        wrapper = self.cgroup.wrapper() if self.cgroup else []
        argv = [*wrapper, *self.wrapper, str(BERTH), command, *own_flags, *self.flags]
        process = self.process = start_daemon(
            self.namespace, argv, self.environment(local=True), self._logs / "serve.log"
        )
        wait_until(lambda: process.poll() is not None or self.ready(), f"berth {command}", 120)
        assert process.poll() is None, f"berth {command} exited {process.returncode}:\n{self.log()}"

    def kill(self) -> None:
        """kill -9 of `berth serve`. Its node and API must go with it; sandboxes live on."""
        assert self.process
        self.processes()
        halves = self.children()
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(p.alive() for p in halves), "the node and the API to end", 20)

    def restart(self) -> None:
        self.kill()
        self.start()

    def shutdown(self) -> None:
        """Suspends every sandbox and waits for a clean exit."""
        self.processes()
        self.api.checked("POST", "/v1/server:shutdown", timeout=300)
        if self.process and self.process.returncode is None:
            assert self.process.wait(scaled(60)) == 0, self.log()

    def children(self) -> list[Process]:
        """The node and the API."""
        supervisor = Process.of(self.process.pid) if self.process else None
        return [p for p in supervisor.children() if "keeper" not in p.name] if supervisor else []

    def processes(self) -> set[Process]:
        """Every live process of this home, even one that has lost its parent since last seen."""
        # Each is read afresh, since one that was first seen before its exec has a new name.
        self._seen = {now for seen in self._seen if (now := Process.of(seen.pid)) == seen}
        for home in self._homes():
            keep_logs(home, self._logs)
            self._seen |= processes_of(home)
        return set(self._seen)

    def find(self, pattern: str) -> list[Path]:
        """What matches in any of its homes."""
        return [path for home in self._homes() for path in home.glob(pattern)]

    def is_supervisor(self, process: Process) -> bool:
        return bool(self.process and self.process.pid == process.pid)

    def folder(self, sandbox: str) -> Path:
        return self.home / "node" / "sandboxes" / sandbox.removeprefix("sbx_")

    def keeper(self, sandbox: str) -> Process | None:
        try:
            pid = (self.folder(sandbox) / "keeper.lock").read_text().strip()
        except FileNotFoundError:
            # The node makes a new one for each keeper.
            return None
        keeper = Process.of(int(pid)) if pid else None
        return keeper if keeper and any(map(keeper.uses, self._homes())) else None

    def spawn(
        self, *arguments: Any, local: bool = False, env: Any = None, **options: Any
    ) -> subprocess.Popen[Any]:
        """Starts the CLI with pipes of bytes, and does not wait for it."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**pipes, "env": {**self.environment(local), **(env or {})}, **options}
        with inside(self.namespace):
            client = subprocess.Popen([str(BERTH), *map(str, arguments)], **options)
        self._clients.append(client)
        return client

    def berth(
        self,
        *arguments: Any,
        input: str | bytes | None = None,
        check: bool = True,
        timeout: float = 180,
        **options: Any,
    ) -> subprocess.CompletedProcess[Any]:
        """Runs the CLI to its end. Output is text, unless `text=False` or the input is bytes."""
        options.setdefault("text", not isinstance(input, bytes))
        if input is None:
            options.setdefault("stdin", subprocess.DEVNULL)
        client = self.spawn(*arguments, **options)
        stdout, stderr = client.communicate(input, scaled(timeout))
        self._clients.remove(client)
        assert not check or client.returncode == 0, (
            f"berth {arguments} exited {client.returncode}:\n{stderr}\n{(stdout or '')[-2000:]}"
        )
        return subprocess.CompletedProcess(client.args, client.returncode, stdout, stderr)

    def log(self) -> str:
        """All that the server has written, over all its starts."""
        return "".join(text for name, text in self.logs().items() if "serve" in name)

    def logs(self) -> dict[str, str]:
        for home in self._homes():
            keep_logs(home, self._logs)
        return read_logs(self._logs)

    def new_sanitizer_reports(self) -> list[str]:
        reports = []
        for name, text in self.logs().items():
            if name not in self._reported and (match := SANITIZER_REPORT.search(text)):
                self._reported.add(name)
                reports.append(f"sanitizer report in {name}:\n{text[match.start() :][:6000]}")
        return reports

    def _empty_and_shut_down(self) -> None:
        if not self.ready():
            if not any(self.home.glob("node/sandboxes/*")) and not self.processes():
                return
            if self.process and self.process.poll() is None:
                self.kill()
            self.start()
        self.api.clear()
        wait_until(lambda: not any(self.home.glob("node/snapshots/*")), "snapshots to go")
        self.shutdown()
        left = [
            path.name
            for path in (*self.home.glob("node/sandboxes/*"), *self.home.glob("node/volumes/*"))
        ]
        assert not left, f"leaked folders: {left}"

    def _end_what_is_left(self) -> list[str]:
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.processes(), timeout=10)
        left = self.processes()
        for process in left:
            process.kill()
        if self.process:
            self.process.kill()
            self.process.wait()
        wait_until(lambda: not any(process.alive() for process in left), "killed processes to end")
        return [f"leaked process: {process}" for process in left]

    def close(self) -> None:
        """Removes everything, and fails on a leak or a sanitizer report."""
        if self not in Server.open_servers:
            return
        Server.open_servers.remove(self)
        for client in self._clients:
            client.kill()
            with contextlib.suppress(BrokenPipeError), client:
                pass
        faults = []
        try:
            self.processes()
            self._empty_and_shut_down()
        except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
            faults.append(f"no clean shutdown: {error}")
        finally:
            faults += self._end_what_is_left() + self.new_sanitizer_reports()
            log = self.log()
            if self.disk:
                self.disk.unmount()
            if self.cgroup:
                self.cgroup.close()
            shutil.rmtree(self.scratch)
        assert not faults, "\n".join([*faults, "server log:", log[-4000:]])
