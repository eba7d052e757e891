"""A running VMM, inspected from outside, and the sizes that a sandbox is held to."""

import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from harness import ACCEL, BERTH, BUILD, VMM, Process, cgroup, wait_until
from harness.vm import MEMORY_FILE, proc_of, record

MIB = 1 << 20
JAIL_ID_BASE = 0x70000000
NOBODY = 65534
MOUNT_POINTS = {
    "qemu": r"/vm/\w+|/dev(/kvm)?",
    "firecracker": r"/(memory|state|image|modules|disk|run|volume[0-3]|dev(/kvm|/net/tun)?)",
}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def status_of(proc):
    lines = (line.partition(":") for line in (proc / "status").read_text().splitlines())
    return {name: value.split() for name, _, value in lines}


def identity(path):
    status = path.stat()
    return status.st_dev, status.st_ino


def cgroup_limits(folder):
    """The limits of the cgroups that the VMM really is in."""
    files = {
        "memory": ("memory.limit_in_bytes", "memory.max"),
        "cpu": ("cpu.cfs_quota_us", "cpu.max"),
        "pids": ("pids.max", "pids.max"),
    }
    limits = {}
    for controller, names in files.items():
        place = record(folder, "cgroup").get(controller)
        path = place and Path(place["path"], "vmm", names[place["unified"]])
        if not path or not path.exists():
            assert not cgroup.parent()
            pytest.skip(f"this host gives berth no {controller} cgroup")
        assert path.with_name("cgroup.procs").read_text().split() == [proc_of(folder).name]
        limits[controller] = int(path.read_text().split()[0])
    return limits


def assert_confined(proc):
    assert (proc / "comm").read_text().startswith(VMM)
    for thread in (proc / "task").iterdir():
        status = status_of(thread)
        for kind in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
            assert int(status[kind][0], 16) == 0, kind
        assert status["NoNewPrivs"] == ["1"]
        assert status["Seccomp"] == ["2"]
    assert status_of(proc)["NSpid"][-1] == "1"
    for kind in ("mnt", "pid", "ipc", "uts", "net"):
        assert os.readlink(proc / "ns" / kind) != os.readlink(f"/proc/self/ns/{kind}"), kind
    assert (proc / "environ").read_bytes() == b""
    assert re.findall(r"^ *(\w+):", (proc / "net/dev").read_text(), re.M) == ["lo", "tap0"]

    mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    options = {mount[4]: mount[5].split(",") for mount in mounts}
    assert {"ro", "nosuid", "nodev"} <= set(options.pop("/"))
    assert all(re.fullmatch(MOUNT_POINTS[VMM], point) for point in options), options
    for hidden in ("proc", "sys", "etc", "home", "tmp", "bin/sh", "usr/bin/sh"):
        assert not (proc / "root" / hidden).exists(), hidden


@pytest.fixture(scope="module")
def folders(server):
    sandboxes = [server.api.create() for _ in range(2)]
    yield [server.folder(sandbox) for sandbox in sandboxes]
    for sandbox in sandboxes:
        server.api.delete(sandbox)


def test_the_vmm_is_confined(folders):
    assert_confined(proc_of(folders[0]))


@needs_root
def test_each_vmm_has_a_user_of_its_own(folders):
    for proc in map(proc_of, folders):
        status = status_of(proc)
        assert set(status["Uid"] + status["Gid"]) == {str(JAIL_ID_BASE + int(proc.name))}
        assert status["Groups"] == []


def test_vmms_share_no_namespace(folders):
    for kind in ("mnt", "pid", "ipc", "uts", "net"):
        assert len({os.readlink(proc_of(folder) / "ns" / kind) for folder in folders}) == 2, kind


def test_only_its_own_disk_is_open_for_writing(folders):
    proc = proc_of(folders[0])
    written, read = set(), set()
    for fd in (proc / "fd").iterdir():
        mode = fd.stat().st_mode
        assert not stat.S_ISDIR(mode), os.readlink(fd)
        if stat.S_ISREG(mode) and not os.readlink(fd).startswith("anon_inode:"):
            flags = re.search(r"flags:\s*(\d+)", (proc / "fdinfo" / fd.name).read_text())
            (written if int(flags[1], 8) & os.O_ACCMODE else read).add(identity(fd))
    # Firecracker's empty volume slots share an empty file.
    own = [folders[0] / "disk", *folders[0].glob("vm/run/placeholder")]
    assert written == set(map(identity, own))
    assert read & {identity(asset) for asset in (folders[0] / "../../assets").iterdir()}


def test_memory_is_shared_but_never_written(folders):
    first, second = map(proc_of, folders)
    assert identity(first / "root" / MEMORY_FILE) == identity(second / "root" / MEMORY_FILE)
    maps = [line.split() for line in (first / "maps").read_text().splitlines()]
    assert {line[1] for line in maps if line[5:6] == [f"/{MEMORY_FILE}"]} == {"rw-p"}
    # Firecracker's network device has rings in memory of its own.
    shared = {line[5] for line in maps if line[1] == "rw-s"} - {"/memfd:iov_deque"}
    assert all(name.startswith("anon_inode:") for name in shared), shared
    assert os.statvfs(first / "root" / MEMORY_FILE).f_flag & os.ST_RDONLY


def test_resource_limits(folders):
    limits = (proc_of(folders[0]) / "limits").read_text()
    disk = (folders[0] / "disk").stat().st_size
    for name, most in (("core file size", 0), ("open files", 1024), ("file size", disk)):
        assert re.search(rf"Max {name} +{most} +{most} ", limits), limits


def test_deleting_removes_the_process_and_its_cgroup(server, sandbox):
    folder = server.folder(sandbox)
    vmm = Process.of(int(proc_of(folder).name))
    cgroup_limits(folder)
    places = [Path(p["path"]) for p in record(folder, "cgroup").values() if isinstance(p, dict)]
    server.api.delete(sandbox)
    assert not vmm.alive()
    assert not [place for place in places if place.exists()]


def test_sizes_are_chosen_and_enforced(server, api):
    sandbox = server.berth("create", "--cpus", 2, "--memory", 256, "--disk", 128).stdout.strip()
    try:
        assert api.output(sandbox, "nproc") == "2\n"
        total = int(api.output(sandbox, "grep MemTotal /proc/meminfo").split()[1]) * 1024
        assert 180 * MIB < total <= 256 * MIB
        assert api.run(sandbox, "dd if=/dev/zero of=/dev/null bs=32M count=1").exit_code == 0
        assert api.run(sandbox, "dd if=/dev/zero of=/dev/null bs=300M count=1").exit_code != 0
        assert api.run(sandbox, "fallocate -l 64M /root/fits").exit_code == 0
        assert b"No space left" in api.run(sandbox, "fallocate -l 128M /root/more").stderr
        limits = cgroup_limits(server.folder(sandbox))
        assert 256 * MIB < limits["memory"] <= 768 * MIB
        assert (limits["cpu"], limits["pids"]) == (250_000, 130)
    finally:
        api.delete(sandbox)


def test_the_guest_has_its_drives_and_a_modern_cpu(api, sandbox):
    assert api.output(sandbox, "cat /sys/block/vd[abc]/ro").split() == list("101")
    assert api.output(sandbox, "cat /sys/block/vdb/queue/write_cache") == "write back\n"
    loader = api.output(sandbox, "/lib64/ld-linux-x86-64.so.2 --help")
    assert "x86-64-v2 (supported" in loader


@pytest.mark.parametrize("key", ["b", "c"], ids=["reboot", "panic"])
def test_a_reboot_or_panic_ends_the_vmm(server, api, sandbox, key):
    vmm = Process.of(int(proc_of(server.folder(sandbox)).name))
    api.command(sandbox, f"sleep 0.5; echo {key} > /proc/sysrq-trigger", detach=True)
    wait_until(lambda: not vmm.alive(), "the VMM to end")
    wait_until(lambda: api.sandbox(sandbox).get("state_reason") == "vm_exited", "the state")


def test_the_console_log_is_bounded(server, api, sandbox):
    api.output(sandbox, "(seq 45000; echo the-end) > /dev/ttyS0")
    vm = server.folder(sandbox) / "vm"
    wait_until(lambda: (vm / "console.log.1").exists(), "the log to turn over")
    assert sum(log.stat().st_size for log in vm.glob("console.log*")) <= 256 * 1024


@pytest.mark.direct("a cluster's VM ends with its keeper")
def test_an_adopted_vm_can_be_saved(server, api, sandbox):
    api.output(sandbox, "echo kept > /dev/shm/mark")
    # Waking removes the name of the memory file that the VMM maps.
    api.act(sandbox, "suspend")
    api.act(sandbox, "wake")
    proc, keeper = proc_of(server.folder(sandbox)), server.keeper(sandbox)
    keeper.kill()
    wait_until(lambda: server.keeper(sandbox) not in (None, keeper), "a new keeper")
    api.output(sandbox, "echo more >> /dev/shm/mark")
    assert proc_of(server.folder(sandbox)) == proc
    api.act(sandbox, "suspend")
    api.act(sandbox, "wake")
    assert api.output(sandbox, "cat /dev/shm/mark") == "kept\nmore\n"


# In a mount namespace of its own, with devices that anyone may open.
AS_NOBODY = f"""set -e
mount -t tmpfs tun /dev/net
mknod -m 666 /dev/net/tun c 10 200
if [ {ACCEL} = kvm ]; then
    mknod -m 666 /dev/net/kvm c 10 232
    mount --bind /dev/net/kvm /dev/kvm
fi
exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"
"""


@needs_root
@pytest.mark.direct("it starts the one server as another user")
def test_berth_works_without_root(make_server):
    wrapper = ["unshare", "--mount", "sh", "-c", AS_NOBODY, "sh"]
    if subprocess.run([*wrapper, "unshare", "--user", "true"]).returncode:
        pytest.skip("this host gives users no user namespaces")

    server = make_server(start=False)
    if subprocess.run([*wrapper, "test", "-x", server.scratch]).returncode:
        pytest.skip("the build folder is closed to other users")
    programs = server.scratch / "programs"
    programs.mkdir()
    for program in [BERTH, *BUILD.glob("berth-*")]:
        if program.is_file():
            shutil.copy(program, programs)
    # The home's files are links to the prepared home's, whose owner must not change.
    for path in [server.home, *server.home.rglob("*")]:
        if path.is_file() and path.stat().st_nlink > 1:
            if path.stat().st_mode & stat.S_IROTH:
                continue
            subprocess.run(["cp", "-p", path, f"{path}.own"], check=True)
            os.replace(f"{path}.own", path)
        os.chown(path, NOBODY, NOBODY)
    server.process = subprocess.Popen(
        [*wrapper, programs / "berth", "serve"], env=server.environment(local=True), cwd="/"
    )
    wait_until(server.ready, "the server to start")

    sandbox = server.api.create()
    assert server.api.output(sandbox, "id -u; echo kept > /dev/shm/mark") == "0\n"
    proc = proc_of(server.folder(sandbox))
    assert_confined(proc)
    assert set(status_of(proc)["Uid"]) == {str(NOBODY)}

    keeper = server.keeper(sandbox)
    children = {child.name: Path(f"/proc/{child.pid}") for child in keeper.children()}
    for child in (children["berth-worker"], children["berth-dialler"]):
        status = status_of(child)
        assert int(status["CapPrm"][0], 16) == 0 and status["Seccomp"] == ["2"]
        assert not Path(f"{child}/root{server.home}").exists()
    keeper.kill()
    wait_until(lambda: server.keeper(sandbox) not in (None, keeper), "a new keeper")
    server.api.act(sandbox, "suspend")
    server.api.act(sandbox, "wake")
    assert server.api.output(sandbox, "cat /dev/shm/mark") == "kept\n"
