"""What the egress rows share: a guest that downloads, through its gateway or past it."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import Namespace, Server
from harness.namespace import CLONE_NEWNET, libc
from harness.sites import Authority, Handler, Site
from rig import Rig, Side, Unavailable

GATEWAY = "169.254.77.1"
DIRECT_PORTS = {"http": 8080, "https": 8443}
SAMPLE_MIB = 100
BLOCK = os.urandom(1 << 20)


class Blocks(Handler):
    def do_GET(self) -> None:
        count = int(self.path[1:])
        self.begin(200, {"Content-Length": str(count * len(BLOCK))})
        for _ in range(count):
            self.wfile.write(BLOCK)


class Egress:
    def __init__(self, rig: Rig) -> None:
        if os.geteuid() != 0:
            raise Unavailable("making a network namespace needs root")
        authority = Authority(Path(rig.enter_context(tempfile.TemporaryDirectory())))
        sites = {
            "http": functools.partial(Site),
            "https": functools.partial(Site, certificate=authority.issue("opened.test")),
        }
        host = rig.enter_context(contextlib.closing(Namespace()))
        host.serve(sites["http"], ("127.0.0.1", 80), Blocks)
        host.serve(sites["https"], ("127.0.0.1", 443), Blocks)

        flags = [
            "--resolve=passed.test=127.0.0.1",
            "--resolve=opened.test=127.0.0.1",
            f"--upstream-ca={authority.certificate}",
        ]
        self.server = rig.enter_context(
            contextlib.closing(Server(*flags, config={"pool": 0}, namespace=host))
        ).start()
        self.server.berth("secret", "set", "KEY", "--host", "opened.test", input="a value to mask")
        self.sandbox = self.server.berth(
            "create", "--allow", "passed.test", "--secret", "KEY"
        ).stdout.strip()
        self.download("http://passed.test", 1)
        keeper = self.server.keeper(self.sandbox)
        assert keeper
        self.gateway = next(
            child.pid for child in keeper.children() if child.name == "berth-gateway"
        )

        # The same servers at the other end of the guest's tap, on ports that skip the redirect.
        for scheme, port in DIRECT_PORTS.items():
            host.serve(functools.partial(self._in_sandbox, sites[scheme]), (GATEWAY, port), Blocks)
            rule = f"insert rule ip berth guest tcp dport {port} accept"
            subprocess.run(
                ["nsenter", "--net", f"--target={self.gateway}", "/usr/sbin/nft", rule], check=True
            )

    def _in_sandbox(self, site: functools.partial[Site], *arguments: object) -> Site:
        with open(f"/proc/{self.gateway}/ns/net") as sandboxes:
            assert libc.setns(sandboxes.fileno(), CLONE_NEWNET) == 0
        return site(*arguments)

    def download(self, origin: str, mib: int) -> float:
        report = "%{size_download} %{time_starttransfer} %{time_total}"
        command = ["curl", "-fsSk", "-o", "/dev/null", "-w", report, f"{origin}/{mib}"]
        size, first_byte, last_byte = map(
            float, self.server.api.output(self.sandbox, command).split()
        )
        assert size == mib * len(BLOCK)
        return last_byte - first_byte

    def side(self, origin: str) -> Side:
        return lambda: self.download(origin, SAMPLE_MIB)

    def direct_side(self, scheme: str) -> Side:
        return self.side(f"{scheme}://{GATEWAY}:{DIRECT_PORTS[scheme]}")

    def peak_kib(self) -> int:
        status = Path(f"/proc/{self.gateway}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@functools.cache
def egress_of(rig: Rig) -> Egress:
    return Egress(rig)
