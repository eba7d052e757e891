"""The keeper's processes: what each is allowed, seen from outside and tried from inside."""

import contextlib
import errno
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import new_namespace
from harness import BERTH, BUILD, VMM, Process, cgroup, wait_until
from harness.api import collect
from harness.cluster_node import ClusterNode, make_certificates
from harness.namespace import inside
from harness.node import Node, NodeError
from harness.vm import record
from test_cluster_node import (
    MARGIN,
    create_busy,
    is_computing,
    lease_end,
    leased,
    sleep_until,
    status_fields,
)

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="needs root"),
    pytest.mark.direct("it looks at the one host's processes"),
]

VMM_NAME = {"qemu": "qemu-system-x86", "firecracker": "firecracker"}[VMM]
PROBE = BUILD / "tests/probe_keeper"
FOLDERS = {"worker": "processes", "dialler": "network-log"}
# As in src/protocol/keeper/children.h.
WORKER_ID_BASE = 0x72000000
OPEN_CONSOLE_LOG, SIGN, ROOTS = 5, 7, 8
KINDS = {"worker": range(1, 7), "dialler": (SIGN, ROOTS)}


def use_programs(server, replacements):
    """Has the server run from a folder of its own, where some programs are replaced."""
    folder = server.scratch / "programs"
    folder.mkdir()
    for program in [BERTH, *BUILD.glob("berth-*")]:
        if program.is_file():
            shutil.copy(replacements.get(program.name, program), folder / program.name)
    server.wrapper = ["sh", "-c", 'shift; exec "$0" "$@"', str(folder / "berth")]
    return server


def with_probes(server):
    return use_programs(server, {f"berth-{role}": PROBE for role in FOLDERS})


def processes_of(server, sandbox):
    """By name: the monitor and all that it has started."""
    monitor = server.keeper(sandbox)
    family = [monitor, *monitor.children()]
    assert not [p for child in family[1:] for p in child.children()]
    return {process.name: process for process in family}


def status_of(proc):
    lines = (line.partition(":") for line in (proc / "status").read_text().splitlines())
    return {name: value.split() for name, _, value in lines}


def assert_unprivileged(process):
    """Gives its user."""
    proc = Path(f"/proc/{process.pid}")
    ids = set()
    for thread in (proc / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = status_of(thread)
            for kind in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
                assert int(status[kind][0], 16) == 0, (process.name, kind)
            assert status["NoNewPrivs"] == ["1"], process.name
            assert status["Seccomp"] == ["2"], process.name
            assert status["Groups"] == [], process.name
            ids |= {*status["Uid"], *status["Gid"]}
    assert len(ids) == 1 and ids != {"0"}, (process.name, ids)
    return ids.pop()


def parts_of_cgroup(folder):
    """For each controller, the pids in each part of the sandbox's cgroup."""
    places = [place for place in record(folder, "cgroup").values() if isinstance(place, dict)]
    assert len(places) == 3
    return [
        {
            part: set(map(int, Path(place["path"], part, "cgroup.procs").read_text().split()))
            for part in (".", "vmm", "confined", "monitor")
        }
        for place in places
    ]


def assert_counted(folder, processes):
    if not cgroup.parent():
        pytest.skip(f"a sandbox's cgroup: {cgroup.WHY_NOT}")
    own = {"vmm": {processes[VMM_NAME].pid}, "monitor": {processes["berth-keeper"].pid}}
    confined = {process.pid for process in processes.values()} - own["vmm"] - own["monitor"]
    wanted = [{".": set(), "confined": confined, **own}] * 3
    # On cgroup v2 the monitor joins just after the start.
    wait_until(lambda: parts_of_cgroup(folder)[0]["monitor"], "the monitor in its cgroup", 10)
    assert parts_of_cgroup(folder) == wanted


def test_every_process_of_a_sandbox_is_confined_and_counted(make_server, tmp_path):
    # The signer lives for a moment only, so it is held at its write to a pipe that is full.
    pipe, signer = tmp_path / "full", tmp_path / "signer"
    os.mkfifo(pipe)
    signer.write_text(f'#!/bin/sh\nexec {BUILD}/berth-signer "$@" >{pipe}\n')
    signer.chmod(0o755)
    server = make_server("--resolve=api.test=127.0.0.1", isolated=True, start=False)
    use_programs(server, {"berth-signer": signer}).start()
    sandbox, other = server.api.create(), server.api.create()

    def with_signer():
        found = processes_of(server, sandbox)
        wait = found.get("berth-signer") and Path(f"/proc/{found['berth-signer'].pid}/syscall")
        return wait and wait.read_text().split()[0] in ("1", "20") and found  # write, writev

    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as full:
        while full.write(bytes(4096)):
            pass
        # The gateway explains the refusal over TLS, for which it needs a certificate.
        server.api.command(sandbox, "curl -m 60 https://api.test/", detach=True)
        processes = wait_until(with_signer, "the signer")
        helpers = {f"berth-{name}" for name in ("worker", "dialler", "gateway", "signer")}
        assert set(processes) == {"berth-keeper", VMM_NAME, *helpers}
        everyone = [*processes.values(), *processes_of(server, other).values()]
        users = [assert_unprivileged(p) for p in everyone if p.name != "berth-keeper"]
        assert len(set(users)) == len(users) == 9
        assert_counted(server.folder(sandbox), processes)
        processes["berth-signer"].kill()

    roots = {role: Path(f"/proc/{processes[f'berth-{role}'].pid}/root") for role in FOLDERS}
    assert os.listdir(roots["worker"]) == ["processes"]
    shared = {"etc", "usr", "lib", "lib64", "var", "run", "mnt"}
    assert set(os.listdir(roots["dialler"])) - shared == {"network-log"}
    for role, root in roots.items():
        assert (root / FOLDERS[role]).samefile(server.folder(sandbox) / FOLDERS[role])
        assert (root.parent / "environ").read_bytes() == b""


def attempt(folder, role, orders):
    """Has the probe try each order, and gives the errno of each."""
    place = folder / FOLDERS[role]
    (place / "draft").write_text("".join(f"{order}\n" for order in orders))
    (place / "draft").chmod(0o666)
    shutil.chown(place / "draft", place.stat().st_uid)
    (place / "draft").rename(place / "orders")
    wait_until((place / "results").exists, "the probe's results")
    results = dict(zip(orders, map(int, (place / "results").read_text().split()), strict=True))
    (place / "results").unlink()
    return results


@pytest.fixture(scope="module")
def probed(make_module_server):
    """A server with the probe as its workers and diallers, a sandbox, and one more to aim at."""
    server = with_probes(make_module_server(isolated=True, start=False)).start()
    server.berth("secret", "set", "KEY", "--host", "api.test", input="real-value")
    return server, server.api.create(), server.api.create()


def openings(server, sandbox, other):
    node, own = server.home / "node", server.folder(sandbox)
    files = [node / "secret.key", next(node.glob("authorities/*")), server.home / "token"]
    files += [server.folder(other) / "disk", own / "disk", own / "sandbox.json"]
    paths = [str(path) for path in files] + [os.path.relpath(path, own) for path in files]
    monitor = server.keeper(sandbox).pid
    return [f"open {path}" for path in [*paths, f"/proc/{monitor}/cwd/disk"]]


def escapes(server, sandbox, role):
    """What neither the worker nor the dialler may do, beyond opening files."""
    monitor = server.keeper(sandbox).pid
    return [f"{verb} {verb}-by-{role}" for verb in ("symlink", "hard-link", "pipe")] + [
        f"signal {monitor}",
        "fork",
    ]


def connections(port):
    return [
        *(f"socket {family:d}" for family in (socket.AF_INET, socket.AF_UNIX)),
        *(f"{verb} {port}" for verb in ("connect", "disconnect", "fast-open", "fast-open-message")),
    ]


@pytest.fixture
def listener(probed):
    with inside(probed[0].namespace), socket.create_server(("127.0.0.1", 0)) as made:
        made.setblocking(False)
        yield made


@pytest.mark.parametrize("role", FOLDERS)
def test_a_child_that_is_taken_over_reaches_no_file_and_no_process(probed, role):
    server, sandbox, other = probed
    folder = server.folder(sandbox)
    assert set(attempt(folder, role, openings(server, sandbox, other)).values()) == {errno.ENOENT}
    assert set(attempt(folder, role, escapes(server, sandbox, role)).values()) == {errno.ENOSYS}
    assert set(attempt(folder, role, [f"open {FOLDERS[role]}/taken"]).values()) == {0}


def test_a_worker_that_is_taken_over_makes_no_connection(probed, listener):
    server, sandbox, _ = probed
    results = attempt(server.folder(sandbox), "worker", connections(listener.getsockname()[1]))
    assert set(results.values()) == {errno.ENOSYS}
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize("place", ["berth", "linked"])
def test_a_dialler_cannot_open_a_key_that_is_readable_in_etc_berth(make_server, tmp_path, place):
    (tmp_path / place).mkdir()
    if place != "berth":
        (tmp_path / "berth").symlink_to(f"/etc/{place}")
    for name in (f"{place}/secret.key", "other"):
        (tmp_path / name).write_text("readable")
        (tmp_path / name).chmod(0o644)
    for folder in (tmp_path, tmp_path / place):
        folder.chmod(0o755)
    server = with_probes(make_server(isolated=True, start=False))
    add_to_etc = f'mount -t overlay -o lowerdir={tmp_path}:/etc etc /etc && exec "$@"'
    server.wrapper[:0] = ["unshare", "--mount", "sh", "-c", add_to_etc, "sh"]
    folder = server.folder(server.start().api.create())
    wanted = {"open /etc/other": 0, "open /etc/berth/secret.key": errno.ENOENT}
    assert attempt(folder, "dialler", list(wanted)) == wanted


def test_the_same_attempts_work_without_the_confinement(probed, listener):
    server, _, other = probed
    (server.home / "node/unconfined").touch()
    try:
        sandbox = server.api.create()
    finally:
        (server.home / "node/unconfined").unlink()
    orders = openings(server, sandbox, other) + escapes(server, sandbox, "worker")
    orders += connections(listener.getsockname()[1])
    assert attempt(server.folder(sandbox), "worker", orders) == dict.fromkeys(orders, 0)
    listener.accept()[0].close()
    server.api.delete(sandbox)


@pytest.mark.parametrize("role", FOLDERS)
def test_the_monitor_refuses_each_request_that_is_not_for_its_own_sandbox(probed, role):
    server, sandbox, other = probed
    own_id, others_id = server.folder(sandbox).name, server.folder(other).name
    others_vmm = processes_of(server, other)[VMM_NAME].pid
    paths = [server.folder(other) / "disk", f"../{others_id}/vm/console.log", "../../secret.key"]
    every_kind = range(-1, 12)
    orders = [f"request {kind} 0" for kind in every_kind if kind not in KINDS[role]]
    orders += [f"request {kind} 0 {path}" for kind in every_kind for path in paths]
    # An id is a well-formed host name, and a pid a well-formed count of resumes.
    orders += [
        f"request {kind} 0 {others_id}" for kind in every_kind if (role, kind) != ("dialler", SIGN)
    ]
    orders += [
        f"request {kind} {others_vmm}" for kind in every_kind if (role, kind) != ("worker", 4)
    ]
    orders += [f"long-request {text}" for text in (others_id, *paths)]
    assert attempt(server.folder(sandbox), role, orders) == dict.fromkeys(orders, errno.EPERM)

    own = f"request {OPEN_CONSOLE_LOG} 0" if role == "worker" else f"request {SIGN} 0 api.test"
    assert attempt(server.folder(sandbox), role, [own]) == {own: 0}
    if role == "worker":
        logs = server.home.glob("node/sandboxes/*/vm/console.log")
        assert [log.parts[-3] for log in logs if b"probed" in log.read_bytes()] == [own_id]
    for box in (sandbox, other):
        assert server.api.output(box, "echo alive") == "alive\n"


@pytest.mark.parametrize("victim", ["berth-keeper", "berth-worker", "berth-dialler"])
def test_killing_a_process_of_the_keeper_loses_nothing(server, api, sandbox, victim):
    api.output(sandbox, "echo kept > /dev/shm/mark")
    script = "echo before; until [ -e /dev/shm/go ]; do sleep 0.1; done; echo after"
    command = api.command(sandbox, script, detach=True)
    before = processes_of(server, sandbox)
    before[victim].kill()
    wait_until(lambda: server.keeper(sandbox) not in (None, before["berth-keeper"]), "a new keeper")
    assert api.output(sandbox, "cat /dev/shm/mark") == "kept\n"
    listed = api.get(f"/v1/sandboxes/{sandbox}/processes")["data"]
    assert [process["process_id"] for process in listed] == [command["process_id"]]
    api.output(sandbox, "touch /dev/shm/go")
    assert collect(api.events(command)).stdout == b"before\nafter\n"

    after = {**processes_of(server, sandbox), VMM_NAME: before[VMM_NAME]}
    assert [name for name, process in before.items() if process.alive()] == [VMM_NAME]
    assert set(after) == set(before)
    assert_counted(server.folder(sandbox), after)


def test_a_worker_at_its_limit_of_descriptors_still_serves_its_monitor(server, api, sandbox):
    process = api.command(sandbox, "echo some; sleep 999", detach=True)["process_id"]
    before = processes_of(server, sandbox)
    worker, target = before["berth-worker"].pid, server.folder(sandbox).name
    reading = {"sandbox": target, "process": process.rpartition("_")[2], "follow": True}
    node = Node(server.home)
    wait_until(lambda: node.frames("process.read", **{**reading, "follow": False}), "the output")

    with contextlib.ExitStack() as calls:
        readers = []

        def fill_gaps():
            """Adds a reader. Gives the count of descriptors, once no lower number is free."""
            readers.append(calls.enter_context(node.holding("process.read", **reading)))
            time.sleep(0.2)
            used = sorted(map(int, os.listdir(f"/proc/{worker}/fd")))
            return used[-1] == len(used) - 1 and len(used)

        limit = wait_until(fill_gaps, "the readers to take each free descriptor")
        # Root may lack the capability to change the limit of another user's process.
        as_worker = ["setpriv", "--clear-groups", f"--reuid={WORKER_ID_BASE + worker}"]
        as_worker += [f"--regid={WORKER_ID_BASE + worker}"]
        subprocess.run([*as_worker, "prlimit", f"--pid={worker}", f"--nofile={limit}:"], check=True)
        for _ in range(10):
            assert node.call("sandbox.stats", sandbox=target)["open_calls"] == len(readers)
        api.act(sandbox, "pause")
    assert server.keeper(sandbox) == before["berth-keeper"]


@pytest.fixture
def held_wake(make_server, tmp_path):
    """A server, a sandbox that is waking, and its processes. The worker has stopped itself before
    its first step."""
    hold, worker = tmp_path / "hold", tmp_path / "worker"
    stop_once = f"rm {hold} 2>/dev/null && kill -STOP $$"
    worker.write_text(f'#!/bin/sh\n{stop_once}\nexec {BUILD}/berth-worker "$@"\n')
    worker.chmod(0o755)
    server = use_programs(make_server(start=False), {"berth-worker": worker}).start()
    sandbox = server.api.create()
    server.api.act(sandbox, "suspend")
    hold.touch()
    server.api.post(f"/v1/sandboxes/{sandbox}:wake")

    def held():
        monitor = server.keeper(sandbox)
        found = {process.name: process for process in monitor.children()} if monitor else {}
        has_both = {VMM_NAME, "berth-worker"} <= set(found)
        return has_both and status_fields(found["berth-worker"])[0] == "T" and found

    processes = wait_until(held, "the worker to stop")
    yield server, sandbox, processes
    processes["berth-worker"].kill()


def test_a_worker_that_is_not_yet_confined_ends_with_its_monitor(held_wake):
    """It would otherwise take the logs away from the next keeper's worker."""
    server, sandbox, processes = held_wake
    server.keeper(sandbox).kill()
    wait_until(lambda: not processes["berth-worker"].alive(), "the worker to end", 10)


def test_a_read_of_logs_that_waits_for_a_failing_wake_is_refused(held_wake):
    server, sandbox, processes = held_wake
    threads = Path(f"/proc/{server.keeper(sandbox).pid}/task")
    before = len(os.listdir(threads))
    with ThreadPoolExecutor() as pool:
        target = server.folder(sandbox).name
        listing = pool.submit(Node(server.home).call, "process.list", sandbox=target)
        wait_until(lambda: len(os.listdir(threads)) > before, "the call to reach the keeper")
        processes[VMM_NAME].kill()
        processes["berth-worker"].kill(signal.SIGCONT)
        with pytest.raises(NodeError, match="sandbox_not_running"):
            listing.result()


@pytest.mark.slow
def test_a_worker_that_reads_nothing_is_replaced(server, api, sandbox):
    api.output(sandbox, "echo kept > /dev/shm/mark")
    before = processes_of(server, sandbox)
    before["berth-worker"].kill(signal.SIGSTOP)
    api.request("GET", f"/v1/sandboxes/{sandbox}/stats")
    wait_until(lambda: server.keeper(sandbox) not in (None, before["berth-keeper"]), "a new keeper")
    assert api.output(sandbox, "cat /dev/shm/mark") == "kept\n"


def test_a_keeper_that_outlives_its_node_removes_its_cgroup(make_server):
    if not cgroup.parent():
        pytest.skip(f"a sandbox's cgroup: {cgroup.WHY_NOT}")
    server = make_server(config={"pool": 1})
    server.api.delete(server.api.create())
    spare = wait_until(lambda: list(server.home.glob("node/pool/*/vm/process.json")), "a spare VM")
    folder = spare[0].parents[1]
    monitor = Process.of(int((folder / "keeper.lock").read_text()))
    places = [Path(p["path"]) for p in record(folder, "cgroup").values() if isinstance(p, dict)]
    server.kill()
    wait_until(lambda: not monitor.alive(), "the spare VM's keeper to end")
    assert not [place for place in places if place.exists()]


@pytest.fixture
def probed_node(tmp_path):
    certificates = make_certificates(tmp_path / "certs")
    with contextlib.closing(new_namespace()) as namespace:
        made = ClusterNode(certificates, "--resolve=sink.test=127.0.0.1", namespace=namespace)
        with contextlib.closing(made):
            yield with_probes(made).start()


@pytest.mark.slow
def test_the_lease_is_enforced_without_the_worker_and_against_it(probed_node):
    node = probed_node
    with leased(node):
        sandbox, vmm = create_busy(node)
        processes = processes_of(node, sandbox)
        processes["berth-worker"].kill(signal.SIGSTOP)
        processes["berth-dialler"].kill(signal.SIGSTOP)
    sleep_until(lease_end(node) + MARGIN)
    assert status_fields(vmm)[0] == "T" and not processes["berth-gateway"].alive()
    processes["berth-worker"].kill(signal.SIGCONT)
    processes["berth-dialler"].kill(signal.SIGCONT)
    with leased(node):
        wait_until(lambda: is_computing(vmm), "the guest to go on")
        assert node.run(sandbox, "echo here") == "here\n"

    sleep_until(lease_end(node) + MARGIN)
    assert not is_computing(vmm) and status_fields(vmm)[0] != "T"
    assert set(attempt(node.folder(sandbox), "worker", [f"resume {VMM}"]).values()) == {0}
    time.sleep(MARGIN)
    assert status_fields(vmm)[0] == "T"
