"""A second namespace that plays the internet, since addresses on the server's own loopback would
count as the host's."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from .namespace import libc

HOST, PUBLIC, OTHER_PUBLIC, PRIVATE = "11.0.0.1", "11.0.0.2", "11.0.0.3", "10.7.0.2"
CLONE_NEWNS = 0x20000


def join(host, internet):
    resident = internet.spawn("sleep", "infinity")
    host.ip("link", "add", "wire", "type", "veth", "peer", "wire", "netns", str(resident.pid))
    host.ip("address", "add", f"{HOST}/24", "dev", "wire")
    for address in (PUBLIC, OTHER_PUBLIC, PRIVATE):
        internet.ip("address", "add", f"{address}/24", "dev", "wire")
    for namespace in (host, internet):
        namespace.ip("link", "set", "wire", "up")
    host.ip("route", "add", "default", "via", PUBLIC)
    # For a cluster's nodes, which lie behind the host.
    host.set("ipv4/ip_forward", 1)
    internet.ip("route", "add", "default", "via", HOST)


def with_own_files(files, start):
    """What `start` starts finds these texts at these paths, and no other process does."""

    def on_a_spare_thread():
        assert libc.unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        for path, text in files.items():
            with tempfile.NamedTemporaryFile("w") as file:
                print(text, end="", file=file, flush=True)
                os.chmod(file.name, 0o644)
                subprocess.run(["mount", "--bind", file.name, path], check=True)
        start()

    with ThreadPoolExecutor(1) as spare:
        spare.submit(on_a_spare_thread).result()
