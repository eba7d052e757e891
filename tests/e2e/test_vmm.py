"""What must hold on every VMM: the guest's CPU, its end, its clock, and saving its memory."""

import contextlib
import json
import os
import signal
import time
import zlib
from pathlib import Path

import pytest
from harness import ACCEL, VMM, Process, cgroup, collect, read_events, scaled, wait_until
from harness.vm import proc_of, record, replace_file

REBOOT = "perl -e 'syscall(169, 0xfee1dead, 672274793, {})'"
SUM = "cat /dev/shm/* | cksum"

needs_kvm = pytest.mark.skipif(ACCEL != "kvm", reason="an emulated guest sees no host's CPU")
both_origins = pytest.mark.parametrize("origin", ["restored", "booted"])


def create(api, origin, **fields):
    """Firecracker keeps the memory of the two in different ways."""
    sandbox = api.create(**fields)
    if origin == "booted":
        api.act(sandbox, "stop")
        api.act(sandbox, "start")
    return sandbox


def scribble(api, sandbox, name):
    """Changes scattered pages, some of them to zeros, and gives the checksum of all so far."""
    return api.output(
        sandbox,
        f"""cd /dev/shm; head -c 2M /dev/urandom >{name}
        for f in *; do dd if=/dev/zero of=$f bs=4K seek=$(($$ % 400)) count=3 conv=notrunc; done
        {SUM}""",
    )


def failure(api, path, **fields):
    operation = api.wait(api.post(path, fields))
    assert operation["state"] == "failed", operation
    return operation["terminal_error"]


def test_a_guest_has_no_virtualisation_and_no_performance_counters(api, sandbox):
    flags = set(api.output(sandbox, "grep -m1 ^flags /proc/cpuinfo").split())
    assert "sse2" in flags
    assert not flags & {"vmx", "svm", "npt", "arch_perfmon", "perfctr_core", "perfmon_v2", "ibs"}
    assert api.run(sandbox, "modprobe kvm_amd || modprobe kvm_intel").exit_code != 0
    assert api.run(sandbox, "test -e /dev/kvm").exit_code == 1


@pytest.mark.parametrize(
    "command",
    [REBOOT.format("0x4321fedc"), REBOOT.format("0xcdef0123"), "echo o >/proc/sysrq-trigger"],
    ids=["poweroff", "halt", "sysrq"],
)
def test_a_guest_that_powers_off_or_halts_is_stopped(server, api, sandbox, command):
    vmm = Process.of(int(proc_of(server.folder(sandbox)).name))
    api.command(sandbox, f"sleep 0.5; {command}", detach=True)
    wait_until(lambda: api.sandbox(sandbox)["state"] == "stopped", "the sandbox to stop", 20)
    assert api.sandbox(sandbox)["state_reason"] == "vm_exited"
    assert not vmm.alive()


def test_a_guest_that_only_prints_a_halt_goes_on(server, api, sandbox):
    api.output(sandbox, "echo 'reboot: System halted' >/dev/ttyS0")
    log = server.folder(sandbox) / "vm/console.log"
    wait_until(lambda: log.exists() and b"halted" in log.read_bytes(), "the console's log")
    assert api.output(sandbox, "sleep 7; echo alive") == "alive\n"


@pytest.mark.direct("a cluster's VM ends with its keeper")
def test_a_guest_that_writes_to_its_console_while_it_has_no_keeper_goes_on(server, api, sandbox):
    api.command(sandbox, "while :; do echo . >/dev/ttyS0; sleep 0.1; done", detach=True)
    log = server.folder(sandbox) / "vm/console.log"
    wait_until(log.exists, "the console's log")
    (node,) = (child for child in server.children() if "node" in child.name)
    node.kill(signal.SIGSTOP)
    try:
        server.keeper(sandbox).kill()
        time.sleep(2)
    finally:
        node.kill(signal.SIGCONT)
    size = log.stat().st_size
    wait_until(lambda: log.stat().st_size > size + 100, "more on the console", 30)
    assert api.output(sandbox, "echo alive") == "alive\n"


@pytest.mark.parametrize("rests", [["pause"], ["pause", "suspend"]], ids="+".join)
def test_a_timeout_does_not_run_while_the_sandbox_rests(api, sandbox, rests):
    seconds = int(min(scaled(6), 15))
    script = "touch /begun; until [ -e /go ]; do sleep 0.2; done; echo in time; exec sleep 999"
    command = api.command(sandbox, script, timeout=f"{seconds}s", detach=True)
    api.output(sandbox, "until [ -e /begun ]; do sleep 0.1; done")
    api.act(sandbox, "pause")
    time.sleep(seconds + 1)
    for action in [*rests, "wake"]:
        api.act(sandbox, action)
    api.output(sandbox, "touch /go")

    path = f"/v1/sandboxes/{sandbox}/processes/{command['process_id']}/events"
    outcome = collect(read_events(api.checked("GET", path, params={"follow": "true"}, stream=True)))
    assert (outcome.text, outcome.exit["status"]) == ("in time\n", "timed_out")


@both_origins
@pytest.mark.direct("it reads the one host's cgroups")
def test_a_guest_that_has_used_all_its_memory_is_saved_under_its_limit(tidy, origin):
    api = tidy.api
    sandbox = create(api, origin, resources={"memory_mib": 256})
    if not cgroup.parent():
        pytest.skip(f"limiting a VMM's memory: {cgroup.WHY_NOT}")
    limited = Path(record(tidy.folder(sandbox), "cgroup")["memory"]["path"], "vmm")
    assert (limited / "cgroup.procs").read_text().split() == [proc_of(tidy.folder(sandbox)).name]
    # The file stays in memory, and the disk's cache takes the rest.
    fill = "yes $$ | head -c {}M >{}"
    api.output(sandbox, f"{fill.format(100, '/dev/shm/a')}; {fill.format(200, '/root/b')}")
    expected = api.output(sandbox, SUM)
    (child,) = api.fork(sandbox)
    api.act(sandbox, "suspend")
    api.act(sandbox, "wake")
    assert [api.output(box, SUM) for box in (sandbox, child)] == [expected] * 2


@both_origins
def test_the_save_after_a_failed_one_is_whole(make_server, origin):
    server = make_server(disk=("ext4", 4096))
    api, filler = server.api, server.home / "filler"
    sandbox = create(api, origin)
    scribble(api, sandbox, "first")
    api.snapshot(sandbox)

    scribble(api, sandbox, "second")
    api.output(sandbox, "yes | head -c 60M >/dev/shm/large; sync")
    with filler.open("wb") as file:
        free = os.statvfs(filler)
        os.posix_fallocate(file.fileno(), 0, free.f_bavail * free.f_frsize - (8 << 20))
    assert "space" in failure(api, f"/v1/sandboxes/{sandbox}:suspend")["message"]
    free = os.statvfs(filler)
    assert free.f_bavail * free.f_frsize > 4 << 20, "the failed save has kept the last room"

    for name in ("third", "fourth"):
        # Less room than the guest has memory.
        os.truncate(filler, filler.stat().st_size - (400 << 20))
        expected = scribble(api, sandbox, name)
        assert api.output(*api.fork(sandbox), SUM) == expected


@both_origins
def test_a_save_is_right_where_holes_are_coarse(make_server, origin):
    """With huge pages, tmpfs reports data and holes in steps of 2 MiB."""
    api = make_server(disk=("tmpfs", 6144)).api
    sandbox = create(api, origin)
    for name in ("first", "second"):
        expected = scribble(api, sandbox, name)
        (child,) = api.fork(sandbox)
        assert api.output(child, SUM) == expected
        api.delete(child)


def test_memory_above_3_gib_is_saved(tidy):
    """A guest takes its pages from the top."""
    api = tidy.api
    sandbox = api.create(resources={"memory_mib": 3328})
    for name in ("first", "second"):
        expected = scribble(api, sandbox, name)
        api.act(sandbox, "suspend")
        api.act(sandbox, "wake")
        assert api.output(sandbox, SUM) == expected


@pytest.mark.parametrize("guest", ["quiet", "writing"])
@pytest.mark.direct("it breaks the one host's folder")
def test_a_wake_that_fails_after_the_guest_ran_keeps_the_memory(server, api, sandbox, guest):
    expected = scribble(api, sandbox, "mark")
    # It writes its count to a ring of blocks, and ends if the disk is further on than its memory.
    counter = """use Fcntl; sysopen(F, "/count", O_RDWR | O_CREAT | 040000) or die;
        truncate(F, 4096 * 64) or die;
        $block = "\\0" x 8192; $at = -unpack("Q", pack("p", $block)) & 4095;
        for ($n = 1; ; $n++) {
            sysseek(F, ($n + 1) % 64 * 4096, 0); sysread(F, $block, 4096, $at) == 4096 or die $!;
            unpack("Q", substr($block, $at, 8)) < $n or die "the disk has moved on";
            substr($block, $at, 8) = pack("Q", $n);
            sysseek(F, $n % 64 * 4096, 0); syswrite(F, $block, 4096, $at) == 4096 or die $! }"""
    command = api.command(
        sandbox, ["perl", "-e", counter] if guest == "writing" else "sleep 999", detach=True
    )
    api.output(sandbox, "until [ -s /count ]; do sleep 0.1; done" if guest == "writing" else "sync")
    api.act(sandbox, "suspend")

    # The keeper needs this folder once the guest has answered.
    logs = server.folder(sandbox) / "processes"
    aside = logs.rename(logs.with_name("aside"))
    logs.touch()
    for _ in range(2):
        assert "memory is kept" in failure(api, f"/v1/sandboxes/{sandbox}:wake")["message"]
        assert api.sandbox(sandbox)["state"] == "suspended"
    logs.unlink()
    aside.rename(logs)

    api.act(sandbox, "wake")
    assert api.output(sandbox, f"sleep 1; {SUM}") == expected
    process = api.get(f"/v1/sandboxes/{sandbox}/processes/{command['process_id']}")
    assert process.get("exit_code") is None, process


def spoil_boot_snapshots(server):
    """Only the VMM can tell."""
    for base in server.find("node/bases/*"):
        state = (base / "state").read_bytes()[:3000]
        manifest = json.loads((base / "manifest.json").read_text())
        manifest["files"]["state"] = {"size": len(state), "crc32": zlib.crc32(state)}
        replace_file(base / "state", state)
        replace_file(base / "manifest.json", json.dumps(manifest).encode())


@pytest.mark.direct("it changes the one host's boot snapshots")
def test_a_boot_snapshot_that_no_longer_loads_is_made_again(make_server):
    server = make_server(start=False)
    spoil_boot_snapshots(server)
    api = server.start().api

    handles = [api.post("/v1/sandboxes", {"template": "base"}) for _ in range(3)]
    for handle in handles:
        assert api.wait(handle)["state"] == "succeeded"
        assert api.output(handle["sandbox_id"], "echo up") == "up\n"
    assert server.log().count("no longer loads") == server.log().count("booting template") == 1


@pytest.mark.direct("it changes the one host's boot snapshots")
def test_a_new_boot_snapshot_that_does_not_load_is_not_made_again_at_once(make_server):
    server = make_server()
    small = {"template": "base", "resources": {"memory_mib": 256}}
    server.api.create(**small)
    spoil_boot_snapshots(server)
    assert failure(server.api, "/v1/sandboxes", **small)["reason"] == "snapshot_damaged"
    assert server.log().count("booting template") == 1


@pytest.mark.direct("it runs setup on the one home")
def test_of_two_that_make_a_boot_snapshot_at_once_the_first_stays(make_server):
    server = make_server(config={"memory": 256})
    earlier = set(server.find("node/bases/*/manifest.json"))
    handle = server.api.post("/v1/sandboxes", {"template": "base"})
    wait_until(lambda: "booting template" in server.log(), "the server's boot")
    (node,) = (child for child in server.children() if "node" in child.name)
    node.kill(signal.SIGSTOP)
    try:
        server.berth("setup", local=True)
        (manifest,) = set(server.find("node/bases/*/manifest.json")) - earlier
        first = manifest.read_text()
    finally:
        node.kill(signal.SIGCONT)
    assert server.api.wait(handle)["state"] == "succeeded"
    assert server.api.output(handle["sandbox_id"], "echo up") == "up\n"
    assert manifest.read_text() == first


@contextlib.contextmanager
def saved_with_another_flag(manifest):
    """As on a host of the same model that had PSN, which no CPU that runs KVM has."""
    before = manifest.read_bytes()
    document = json.loads(before)
    engine = document["machine"]["engine"]
    ecx, edx, rest = engine["cpu_features"].split(".", 2)
    engine["cpu_features"] = f"{ecx}.{int(edx, 16) | 1 << 18:x}.{rest}"
    replace_file(manifest, json.dumps(document).encode())
    yield
    replace_file(manifest, before)


@needs_kvm
@pytest.mark.direct("it changes the one host's snapshots")
def test_memory_that_needs_another_cpu_flag_is_refused_and_kept(tidy):
    api = tidy.api
    sandbox = api.create()
    snapshot = api.snapshot(sandbox)
    expected = scribble(api, sandbox, "mark")

    with saved_with_another_flag(*tidy.find("node/snapshots/*/manifest.json")):
        refusal = failure(api, f"/v1/sandboxes/{sandbox}:rollback", snapshot_name=snapshot)
        assert refusal["reason"] == "wrong_host" and "psn" in refusal["message"]
        assert api.output(sandbox, SUM) == expected
        assert "psn" in tidy.berth("fork", snapshot, check=False).stderr

    api.act(sandbox, "suspend")
    with saved_with_another_flag(tidy.folder(sandbox) / "saved/manifest.json"):
        assert failure(api, f"/v1/sandboxes/{sandbox}:wake")["reason"] == "wrong_host"
        assert api.sandbox(sandbox)["state"] == "suspended"
    api.act(sandbox, "wake")
    assert api.output(sandbox, SUM) == expected
    assert api.sandbox(sandbox)["runtime"] == VMM
