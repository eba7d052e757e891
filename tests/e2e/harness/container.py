"""A Debian system with systemd as PID 1, which has no network, no /dev/kvm, and no way to change
the kernel's settings, clock or modules."""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from .processes import Process
from .settings import BUILD, scaled, wait_until

MIRROR = "http://deb.debian.org/debian"
BASE = "systemd systemd-sysv dbus sudo procps man-db"
MASKED = (
    "console-getty.service",
    "dev-hugepages.mount",
    "modprobe@.service",
    "proc-sys-fs-binfmt_misc.automount",
    "sys-fs-fuse-connections.mount",
    "sys-kernel-config.mount",
    "sys-kernel-debug.mount",
    "sys-kernel-tracing.mount",
    "systemd-binfmt.service",
    "systemd-journald-audit.socket",
    "systemd-modules-load.service",
    "systemd-pstore.service",
    "systemd-random-seed.service",
    "systemd-sysctl.service",
    "systemd-timesyncd.service",
    "systemd-udevd.service",
    "timers.target",
)
# nspawn sees only the test's own cgroup, also as PID 1's, and a /run that goes with it.
CONFINE = """echo $$ >"$1/cgroup.procs"; shift
exec unshare --mount --cgroup --pid --kill-child --mount-proc sh -ec '
    mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -t tmpfs run /run; "$@"; exit' - "$@"
"""


def cgroup2_folder() -> Path | None:
    """This process's own."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
    return next((Path(mount[1], own) for mount in mounts if mount[2] == "cgroup2"), None)


def make_root(suite: str, depends: str) -> Path:
    """An archive of a system that satisfies a package's Depends. It is made once."""
    key = hashlib.sha256(f"{BASE} {depends}".encode()).hexdigest()[:12]
    archive = BUILD / "containers" / f"{suite}-{key}.tar"
    if archive.exists():
        return archive
    archive.parent.mkdir(exist_ok=True)
    apt = 'APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get -qq --yes -o DPkg::Chroot-Directory="$1"'
    sources = [f"deb {MIRROR} {suite} main"]
    hooks = [f"{apt} satisfy '{depends}'"]
    if suite == "bookworm":
        sources.append(f"deb {MIRROR} bookworm-backports main")
        hooks.insert(0, f"{apt} -t bookworm-backports install qemu-system-x86")
    draft = archive.with_suffix(".part")
    subprocess.run(
        [
            *("mmdebstrap", "--quiet", "--mode=unshare", "--variant=apt", "--format=tar"),
            *(f"--include={BASE}", "--dpkgopt=force-unsafe-io"),
            *(f"--customize-hook={hook}" for hook in hooks),
            *(suite, draft, *sources),
        ],
        check=True,
    )
    return draft.rename(archive)


class Container:
    def __init__(self, archive: Path, scratch: Path) -> None:
        parent = cgroup2_folder()
        assert parent
        self.root = scratch / "root"
        self.console = scratch / "console.log"
        self._cgroup = parent / f"berth-{scratch.name}"
        self._outer: subprocess.Popen[bytes] | None = None
        self.root.mkdir()
        unpack = ["tar", "--extract", "--numeric-owner", "--exclude=./dev/*", "--file", archive]
        subprocess.run([*unpack, "--directory", self.root], check=True)
        for unit in MASKED:
            (self.root / "etc/systemd/system" / unit).symlink_to("/dev/null")

    def boot(self) -> None:
        self._cgroup.mkdir()
        command = [
            *("sh", "-ec", CONFINE, "-", self._cgroup),
            *("systemd-nspawn", "--boot", "--directory", self.root, "--register=no", "--keep-unit"),
            *("--private-network", "--link-journal=no", "--resolv-conf=off", "--timezone=off"),
            *("--console=read-only", "--settings=no", "--machine=berth-test"),
            "--drop-capability=CAP_SYS_BOOT,CAP_SYS_MODULE,CAP_SYS_TIME,CAP_AUDIT_CONTROL",
        ]
        with self.console.open("ab") as log:
            self._outer = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"], "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            )
        self._init = wait_until(lambda: self._find("systemd"), "the container's systemd")
        wait_until(lambda: self.run("true", check=False).returncode == 0, "its bus")
        self.run("systemctl is-system-running --wait", check=False)
        self.run("test ! -e /dev/kvm -a ! -w /proc/sys/vm/swappiness -a ! -w /sys/kernel")

    def _find(self, name: str) -> Process | None:
        """The outermost process of that name."""
        assert self._outer and self._outer.poll() is None, self.console.read_text(errors="replace")
        found = [process for process in [Process.of(self._outer.pid)] if process]
        for process in found:
            if process.name == name:
                return process
            found += process.children()
        return None

    def _command(self, script: str, user: str) -> list[str]:
        """As a unit, so that it has the container's limits and not the test's rights."""
        assert self._init.alive(), self.console.read_text(errors="replace")
        return [
            *("nsenter", "--all", f"--target={self._init.pid}"),
            *("systemd-run", "--quiet", "--pipe", "--wait", "--collect", f"--uid={user}"),
            *("/bin/bash", "-ec", script.replace("$", "$$")),
        ]

    def run(self, script: str, user: str = "root", check: bool = True) -> Any:
        done = subprocess.run(
            self._command(script, user),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=scaled(180),
        )
        assert not (check and done.returncode), f"{script}\n{done.stdout}{done.stderr}"
        return done

    def spawn(self, script: str, user: str = "root", **options: Any) -> subprocess.Popen[Any]:
        return subprocess.Popen(self._command(script, user), stdin=subprocess.DEVNULL, **options)

    def shut_down(self) -> None:
        """In order, as a host does. What is left after that is killed."""
        if not (outer := self._outer):
            return
        try:
            if outer.poll() is None and (nspawn := self._find("systemd-nspawn")):
                nspawn.kill(signal.SIGTERM)
            outer.wait(scaled(120))
        finally:
            (self._cgroup / "cgroup.kill").write_text("1")
            outer.wait()
            self._outer = None
            events = self._cgroup / "cgroup.events"
            wait_until(lambda: "populated 0" in events.read_text(), "the container's end")
            for folder, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(folder)

    def close(self) -> None:
        try:
            self.shut_down()
        finally:
            shutil.rmtree(self.root)
