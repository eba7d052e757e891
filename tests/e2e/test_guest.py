"""What a command finds in the guest, and what root there can do to the link."""

import time

import pytest
from harness import wait_until

# Takes the agent's end of the link, the one descriptor that is a vsock connection or a serial port.
SEND_GARBAGE = """
import ctypes, os, random, select, socket, stat, sys
syscall = ctypes.CDLL(None).syscall
PIDFD_GETFD = 438
agent = os.pidfd_open(1)

def is_link(fd):
    if stat.S_ISSOCK(os.fstat(fd).st_mode):
        end = socket.socket(fileno=os.dup(fd))
        return end.family == socket.AF_VSOCK and not end.getsockopt(1, socket.SO_ACCEPTCONN)
    return "vport" in os.readlink(f"/proc/self/fd/{fd}")

taken = (syscall(PIDFD_GETFD, agent, int(name), 0) for name in os.listdir("/proc/1/fd"))
link = next(fd for fd in taken if fd >= 0 and is_link(fd))
garbage = {"random": random.Random(1).randbytes(4096), "header": b"\\2\\0\\0\\2\\0\\0\\0\\10" * 512}
while True:
    select.select([], [link], [])
    os.write(link, garbage[sys.argv[1]])
"""


@pytest.fixture(scope="module")
def shell(server):
    sandbox = server.api.create()
    yield lambda script, **fields: server.api.output(sandbox, script, **fields)
    server.api.delete(sandbox)


def test_filesystems(shell):
    mounted = {
        line.split()[1]: line.split()[2:4] for line in shell("cat /proc/mounts").splitlines()
    }
    expected = {
        "/": "overlay",
        "/dev/pts": "devpts",
        "/run": "tmpfs",
        "/sys": "sysfs",
        "/sys/fs/cgroup": "cgroup2",
        "/var/lib/docker": "ext4",
        "/var/lib/containerd": "ext4",
    }
    assert {path: mounted[path][0] for path in expected} == expected
    assert "redirect_dir=on" in mounted["/"][1]
    assert shell("bash -c 'cat <(echo fd) /dev/stdin <<< stdin'; umask") == "fd\nstdin\n0022\n"

    shared = int(shell("df -k --output=size /dev/shm | tail -1"))
    total = int(shell("grep MemTotal /proc/meminfo").split()[1])
    assert abs(shared - total / 2) < total / 20


def test_names_and_addresses(shell):
    name = shell("cat /proc/sys/kernel/hostname")
    assert shell("cat /etc/hostname") == name
    assert shell(["getent", "hosts", name.strip()]).split() == ["127.0.1.1", name.strip()]
    assert shell("cat /etc/resolv.conf") == "nameserver 169.254.77.1\n"
    assert "169.254.77.2" in shell("cat /proc/net/fib_trie")
    assert [line.split()[-1] for line in shell("cat /proc/net/if_inet6").splitlines()] == ["lo"]
    assert shell("sudo id -u 2>&1", user="user") == "0\n"


def test_modules_load_on_demand(shell):
    def loaded():
        return {line.split()[0] for line in shell("cat /proc/modules").splitlines()}

    wanted = {"binfmt_misc", "tun", "bridge", "stp"}
    assert not wanted & loaded()
    shell("mount -t binfmt_misc none /mnt && umount /mnt")
    shell(": < /dev/net/tun")
    add_bridge = "import fcntl, socket; fcntl.ioctl(socket.socket(), 0x89A0, b'br0' + bytes(13))"
    shell(["python3", "-c", add_bridge])
    assert wanted <= loaded()


def test_each_sandbox_has_its_own_time_name_and_randomness(api, make_sandbox):
    script = "date +%s.%N; od -An -N16 -tx8 /dev/urandom | tr -d ' '; cat /etc/hostname"
    seen = []
    for _ in range(3):
        sandbox = make_sandbox()
        before = time.time()
        now, *rest = api.output(sandbox, script).split()
        assert before - 1 < float(now) < time.time() + 1
        seen += rest
    assert len(set(seen)) == 6


@pytest.mark.parametrize("kind", ["random", "header"])
def test_garbage_on_the_link_harms_only_its_own_sandbox(api, shell, sandbox, kind):
    shell("echo untouched > /tmp/bystander")
    command = {"command": ["python3", "-c", SEND_GARBAGE, kind], "detach": True}
    api.post(f"/v1/sandboxes/{sandbox}/commands", command)

    wait_until(lambda: api.sandbox(sandbox)["state"] == "failed", "the sandbox to fail")
    assert api.sandbox(sandbox)["state_reason"] == "guest_fault"
    assert shell("cat /tmp/bystander") == "untouched\n"


def test_a_reboot_stops_the_sandbox_and_a_full_disk_still_boots(api, sandbox):
    # Shrinking writes take the blocks that a larger one is refused.
    api.output(
        sandbox,
        "echo kept > /note; exec 2> /dev/null; for size in 1G 64M 4M 256K 4K; do"
        " while fallocate -l $size /filler.$((n += 1)); do :; done; done; ! mkdir /more",
    )
    command = {"command": ["sh", "-c", "sleep 1; kill -TERM 1"], "detach": True}
    api.post(f"/v1/sandboxes/{sandbox}/commands", command)
    wait_until(lambda: api.sandbox(sandbox)["state"] == "stopped", "the sandbox to stop")
    assert api.sandbox(sandbox)["state_reason"] == "vm_exited"

    api.act(sandbox, "start")
    assert api.output(sandbox, "rm /filler.* && mkdir /more && cat /note") == "kept\n"
