"""`berth node` alone: who may call it, and what its lease does to real VMs."""

import contextlib
import errno
import socketserver
import struct
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import new_namespace
from harness import wait_until
from harness.cluster_node import ClusterNode, make_certificates
from harness.node import NodeError

pytestmark = pytest.mark.slow

MARGIN = 1.0
LEASE = 3


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def sleep_until(moment):
    time.sleep(max(0, moment - now()))


@pytest.fixture
def node(tmp_path):
    certificates = make_certificates(tmp_path / "certs")
    with contextlib.closing(new_namespace()) as namespace:
        made = ClusterNode(certificates, "--resolve=sink.test=127.0.0.1", namespace=namespace)
        with contextlib.closing(made):
            yield made.start()


@contextlib.contextmanager
def leased(node):
    """Renews a short lease, as control does. It runs out soon after."""
    done = threading.Event()

    def renew():
        while not done.wait(0.3):
            node.lease(LEASE)

    node.lease(LEASE)
    with ThreadPoolExecutor() as threads:
        renewals = threads.submit(renew)
        try:
            yield
        finally:
            done.set()
            renewals.result()


def lease_end(node):
    return node.call("node.info")["until_ms"] / 1000


def create(node):
    sandbox = str(uuid.uuid4())
    size = {"vcpus": 1, "memory_mib": 512, "disk_mib": 8192}
    rules = [{"action": "allow", "to": "sink.test", "port": 9000}]
    node.call("sandbox.create", sandbox=sandbox, template="base", rules=rules, **size)
    return sandbox


def start(node, sandbox, *argv):
    process = str(uuid.uuid4())
    node.call("process.start", sandbox=sandbox, process=process, argv=argv)
    return process


def vmm_of(node, sandbox):
    [vmm] = [p for p in node.keeper(sandbox).children() if not p.name.startswith("berth")]
    return vmm


def status_fields(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()


def is_computing(vmm):
    """Its guest is in an endless loop."""
    before = sum(map(int, status_fields(vmm)[11:13]))
    time.sleep(1)
    return sum(map(int, status_fields(vmm)[11:13])) - before > 3


def create_busy(node):
    sandbox = create(node)
    start(node, sandbox, "sh", "-c", "while :; do :; done")
    vmm = vmm_of(node, sandbox)
    assert is_computing(vmm)
    return sandbox, vmm


def refusal(node, call, **arguments):
    with pytest.raises(NodeError) as caught:
        node.call(call, **arguments)
    return caught.value.code, caught.value.reason


FENCED = (errno.EAGAIN, "fenced")


def test_cluster_node_answers_only_its_servers(node, tmp_path):
    other = make_certificates(tmp_path / "other")
    for identity in (None, node.certificates / "node.pem", other / "server.pem"):
        with node.namespace.entered(), pytest.raises(OSError):
            node.connect(identity)
    assert "refused a connection" in node.log()
    assert node.log().splitlines().count(f"127.0.0.1:{node.port}") == 1

    first = node.call("node.info")
    assert abs(first["clock_ms"] / 1000 - now()) < 5
    [gate] = [child for child in node.children() if child.name == "berth-gate"]
    assert "Uid:\t65530\t" in Path(f"/proc/{gate.pid}/status").read_text()
    gate.kill()
    wait_until(node.ready, "another gate")
    assert "has no API" in node.berth("ls", local=True, check=False).stderr
    node.restart()
    assert node.call("node.info")["node"] == first["node"]


def test_cluster_certificates_are_private_and_for_one_role(node):
    folder = node.certificates
    assert (folder / "server.key").stat().st_mode & 0o77 == 0
    assert "there already" in node.berth("cluster", "certs", folder, check=False).stderr
    swapped = ["--cluster-cert", folder / "server.pem", "--cluster-key", folder / "server.key"]
    assert "must be for serverAuth" in node.berth("node", *swapped, check=False).stderr


def test_cluster_gate_drops_a_peer_that_is_cut_off(node):
    node.kill()
    node.flags += ["--listen", f"0.0.0.0:{node.port}"]
    node.start()
    [gate] = [child for child in node.children() if child.name == "berth-gate"]
    with contextlib.closing(new_namespace()) as far:
        holder = far.spawn("sleep", "300")
        node.namespace.ip(*f"link add near type veth peer name far netns {holder.pid}".split())
        for side, name, address in ((node.namespace, "near", 1), (far, "far", 2)):
            side.ip("address", "add", f"192.0.2.{address}/24", "dev", name)
            side.ip("link", "set", name, "up")
        with far.entered():
            lines = [node.connect(node.certificates / "server.pem", "192.0.2.1") for _ in range(2)]
        # One stays idle, and one has news to send after the cut.
        with lines[0], lines[1], leased(node):
            request = b'{"call": "node.watch", "version": 1}'
            lines[1].sendall(struct.pack(">cI", b"J", len(request)) + request)
            assert lines[1].recv(1) == b"J"
            far.ip("address", "flush", "dev", "far")
            cut_at = now()
            create(node)

            def remote_lines():
                listing = node.namespace.run("ss", "-Htn", "dst", "192.0.2.2").stdout
                return len(listing.splitlines())

            assert remote_lines() == 2 or now() - cut_at > 9
            wait_until(lambda: remote_lines() == 0, "the lines to end", 20)
    assert gate.alive()


def test_cluster_lease_only_grows_and_belongs_to_one_boot(node):
    assert refusal(node, "sandbox.create", sandbox=str(uuid.uuid4())) == FENCED
    end = node.lease(600)
    assert node.lease(1) == end
    until_ms = int(end * 1000) + 1
    assert refusal(node, "node.lease", until_ms=until_ms, boot="earlier")[1] == "wrong_clock"
    assert refusal(node, "node.lease", until_ms=until_ms + 3_600_000)[1] == "wrong_clock"
    node.restart()
    assert lease_end(node) == end

    boot = node.call("node.info")["boot"].encode()
    node.kill()
    file = node.home / "node/lease"
    file.write_bytes(file.read_bytes().replace(boot, str(uuid.uuid4()).encode()))
    assert lease_end(node.start()) == 0


SENDER = """
import socket, time
while True:
    try:
        with socket.create_connection(("sink.test", 9000), 5) as sink:
            while True:
                sink.sendall(b"x")
                time.sleep(0.05)
    except OSError:
        time.sleep(0.1)
"""


def test_cluster_keeper_freezes_alone_and_thaws_with_the_time(node):
    arrivals, ends = [], []

    class Sink(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                while self.request.recv(100):
                    arrivals.append(now())
            ends.append(now())

    class Sinks(socketserver.ThreadingTCPServer):
        daemon_threads = True

    node.namespace.serve(Sinks, ("127.0.0.1", 9000), Sink)
    with leased(node):
        sandbox, vmm = create_busy(node)
        start(node, sandbox, "python3", "-c", SENDER)
        wait_until(lambda: arrivals, "traffic")
    end = lease_end(node)
    node.kill()
    sleep_until(end + MARGIN)
    assert not is_computing(vmm) and status_fields(vmm)[0] != "T"
    assert end - MARGIN < arrivals[-1] < end + MARGIN
    assert ends and end <= ends[0] < end + MARGIN
    assert "live sandboxes of berth node" in node.berth("serve", check=False).stderr

    node.start()
    assert refusal(node, "file.stat", sandbox=sandbox, path="/") == FENCED
    assert refusal(node, "sandbox.start", sandbox=sandbox) == FENCED
    assert len(node.call("process.list", sandbox=sandbox, limit=9)["processes"]) == 2
    node.call("snapshot.create", sandbox=sandbox, snapshot=str(uuid.uuid4()))
    sleep_until(end + 8)
    assert not is_computing(vmm) and arrivals[-1] < end + MARGIN

    with leased(node):
        before = time.time()
        assert float(node.run(sandbox, "date +%s.%N")) > before - 2
        wait_until(lambda: arrivals[-1] > end + 8, "traffic again")


def test_cluster_frozen_sandboxes_can_be_put_away_and_a_pause_stays(node):
    with leased(node):
        paused, paused_vmm = create_busy(node)
        node.call("sandbox.pause", sandbox=paused)
        suspended, stopped = create(node), create(node)
        process = start(node, suspended, "sleep", "1000")
    sleep_until(lease_end(node) + MARGIN)
    assert refusal(node, "sandbox.wake", sandbox=paused) == FENCED
    assert node.call("sandbox.suspend", sandbox=suspended)["state"] == "suspended"
    assert node.call("sandbox.stop", sandbox=stopped)["state"] == "stopped"

    with leased(node):
        assert not is_computing(paused_vmm)
        node.call("sandbox.wake", sandbox=suspended)
        pid = node.call("process.get", sandbox=suspended, process=process)["pid"]
        assert node.run(suspended, f"cat /proc/{pid}/comm") == "sleep\n"
        node.call("sandbox.wake", sandbox=paused)
        assert is_computing(paused_vmm)


def test_cluster_guest_that_holds_up_its_keeper_is_halted(node):
    node.flags += ["--disk-rate", "1"]
    node.restart()
    with ThreadPoolExecutor() as threads:
        with leased(node):
            sandbox, vmm = create_busy(node)
            # The pause waits for a slow sync, with the guest running.
            node.run(sandbox, "head -c 12M /dev/urandom >/root/unsynced")
            pausing = threads.submit(node.call, "sandbox.pause", sandbox=sandbox)
        sleep_until(lease_end(node) + MARGIN)
        assert not pausing.done()
        assert status_fields(vmm)[0] == "T"
        with leased(node):
            assert pausing.result()["state"] == "paused"
            node.call("sandbox.wake", sandbox=sandbox)
            assert node.run(sandbox, "echo here") == "here\n"


def test_cluster_vm_ends_with_its_keeper(node):
    node.lease(600)
    sandbox = create(node)
    node.run(sandbox, "echo kept >/root/file; sync")
    vmm, keeper = vmm_of(node, sandbox), node.keeper(sandbox)
    node.kill()
    assert vmm.alive()
    keeper.kill()
    wait_until(lambda: not vmm.alive(), "the VMM to end", 5)
    [status] = node.start().call("node.watch")["sandboxes"]
    assert (status["state"], status["reason"]) == ("stopped", "vm_lost")
    node.call("sandbox.start", sandbox=sandbox)
    assert node.run(sandbox, "cat /root/file") == "kept\n"
