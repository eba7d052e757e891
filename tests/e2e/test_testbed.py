"""What needs a whole host with KVM: its power, its systemd, and another CPU."""

import contextlib
import json
import os
import random
import shlex
import shutil
import subprocess

import pytest
from harness import REPOSITORY, wait_until
from harness.counting import COUNTER
from harness.settings import NESTED
from harness.testbed import FIRECRACKER, VMM, Testbed
from harness.workload import Workload

pytestmark = [
    pytest.mark.slow,
    pytest.mark.testbed,
    pytest.mark.alone,
    pytest.mark.timeout(3600),
    pytest.mark.direct("it has a host of its own"),
    pytest.mark.skipif(NESTED or os.geteuid() != 0, reason="it needs root, outside the testbed"),
]
ON_PATH = ["--firecracker", FIRECRACKER] if FIRECRACKER else []
needs_firecracker = pytest.mark.skipif(not FIRECRACKER, reason="set BERTH_TEST_FIRECRACKER")


@pytest.fixture
def make_host(tmp_path):
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, tmp_path)
        yield lambda *options: cleanup.enter_context(
            contextlib.closing(Testbed(tmp_path, *options))
        )


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.mark.parametrize("filesystem", ["btrfs", "ext4"])
def test_ten_real_power_cuts_lose_nothing(make_host, filesystem):
    host = make_host("--filesystem", filesystem, *ON_PATH)
    host.boot()
    host.run("berth setup")
    host.serve()
    work, chance = Workload(host, filesystem, patience=600), random.Random(filesystem)

    def cut():
        host.cut_power()
        host.boot()
        host.serve()

    for number in range(10):
        refusals = work.refusals
        for _ in range(2):
            work.step()
            work.check()
        work.step()
        # Only a step that the cut falls into, or that meets a stopped sandbox, may be refused.
        assert work.refusals == refusals
        # Chance alone would seldom leave a suspend for the cut to undo.
        if number % 2:
            work.check()
            work.move(chance.choice(list(work.sandboxes)), "suspend", "suspended")
        work.step_into_power_cut(chance.uniform(0, 2), cut)
        work.check()
    assert {box["runtime"] for box in host.api.sandboxes()} == {VMM}
    work.check_snapshots()


def test_memory_waits_for_a_host_with_the_flags_that_it_was_saved_with(make_host):
    host = make_host(*ON_PATH)
    host.boot()
    host.serve()
    host.run("berth create --name box; berth exec box -- sh -c 'echo kept >/dev/shm/mark'")
    host.run("berth shutdown; sync")
    host.cut_power()

    host.boot("--cpu", "-avx2,-bmi2")
    host.serve()
    refusal = host.run("berth wake box", check=False).stderr
    assert "flags that this host lacks (avx2, bmi2)" in refusal
    assert host.run("berth run -- grep -c avx2 /proc/cpuinfo", check=False).stdout == "0\n"
    host.run("berth shutdown; sync")
    host.cut_power()

    host.boot()
    host.serve()
    assert host.run("berth wake box; berth exec box -- cat /dev/shm/mark").stdout == "kept\n"


def count_of(text):
    """The lines must be one process's, with none lost or doubled."""
    lines = text.split("\n")[:-1]
    assert lines == [str(number + 1) for number in range(len(lines))]
    return len(lines)


def findings_of(done):
    return {finding["check"]: finding for finding in json.loads(done.stdout)["findings"]}


@needs_firecracker
def test_the_package_is_installed_upgraded_and_rebooted_under_systemd(make_host, tmp_path):
    old, new = (output_of(REPOSITORY / "tools/package", v) for v in ("0~test1", "0~test2"))
    files = ["--file", old, "--file", new, "--file", FIRECRACKER]
    host = make_host("--systemd", tmp_path / "root", *files)

    def admin(script):
        return host.run(f"env -i /usr/bin/sudo -u admin bash -ec {shlex.quote(script)}")

    def server_pid():
        return int(host.run("systemctl show --value -p MainPID berth").stdout)

    def logged():
        return admin("sudo berth logs box").stdout

    host.boot()
    host.run("useradd -m admin; echo 'admin ALL=NOPASSWD: ALL' >/etc/sudoers.d/admin")
    admin("sudo apt-get install -y /mnt/run/files/berth_0~test1_amd64.deb")
    server = server_pid()
    # With no uplink, setup is given what it would download.
    host.run("cp -a /volume/home/node/{assets,templates,kernel.json} /var/lib/berth/node/")
    admin(f"sudo berth setup --firecracker /mnt/run/files/{os.path.basename(FIRECRACKER)}")
    findings = findings_of(admin("sudo berth doctor --json"))
    assert findings["vmm"]["detail"].startswith("firecracker")
    assert {findings[name]["status"] for name in ("vmm", "memory_limit", "cpu_limit")} == {"ok"}

    box = admin("sudo berth create --name box").stdout.strip().removeprefix("sbx_")
    record = f"/var/lib/berth/node/sandboxes/{box}/vm/process.json"
    vmm = json.loads(host.run(f"cat {record}").stdout)["pid"]
    assert host.run(f"cat /proc/{vmm}/comm").stdout == "firecracker\n"
    assert "/berth-sandboxes.service/berth-vm-" in host.run(f"cat /proc/{vmm}/cgroup").stdout
    assert server_pid() == server != 0

    admin(f"sudo berth exec -d box -- sh -c {shlex.quote(COUNTER)}")
    admin("setsid --fork sudo berth logs -f box >~/streamed 2>/dev/null")

    def streamed():
        return host.run("cat ~admin/streamed").stdout

    wait_until(streamed, "the stream", 300)
    admin("sudo apt-get install -y /mnt/run/files/berth_0~test2_amd64.deb")
    assert server_pid() not in (0, server)
    assert json.loads(host.run(f"cat {record}").stdout)["pid"] == vmm
    so_far = count_of(logged())
    wait_until(lambda: count_of(streamed()) > so_far + 10, "the stream to go on", 300)

    host.run("systemd-run --on-active=2 systemctl reboot")
    host.await_end()
    host.boot()
    host.run("systemctl is-system-running --wait; systemctl is-active berth", check=False)
    so_far = count_of(logged())
    assert so_far >= count_of(streamed())
    wait_until(lambda: count_of(logged()) > so_far + 10, "the process to go on", 300)


def test_a_server_that_the_cli_starts_has_limits_and_outlives_the_login(make_host, tmp_path):
    host = make_host("--systemd", tmp_path / "root", *ON_PATH)

    def login(script):
        """A session of logind's, as ssh would open."""
        unit = "systemd-run --quiet --wait --pipe --uid=alice -p PAMName=login"
        setup = "export PATH=/berth/build:/usr/local/bin:/usr/bin BERTH_HOME=/volume/home; "
        return host.run(f"{unit} bash -ec {shlex.quote(setup + script)}")

    host.boot()
    host.run("useradd -m -G kvm alice; chown -R alice: /volume/home; chown :kvm /dev/kvm")
    host.run("echo 'pool = 0' >/volume/home/berth.conf; chmod 660 /dev/kvm")
    for _ in range(2):
        findings = findings_of(login("berth doctor --json"))
        assert {findings[f"{name}_limit"]["status"] for name in ("memory", "cpu")} == {"ok"}
        login("berth ls")
    login("berth create --name box; berth exec box -- sh -c 'echo kept >/dev/shm/mark'")
    pid = json.loads(host.run("cat /volume/home/node/sandboxes/*/vm/process.json").stdout)["pid"]
    assert host.run(f"cat /proc/{pid}/comm").stdout.startswith(VMM)
    limit = host.run(f"cat /sys/fs/cgroup$(cut -d: -f3 /proc/{pid}/cgroup)/memory.max").stdout
    assert 512 << 20 < int(limit) < 1024 << 20

    # logind stops a user's systemd 10 s after the last session has gone.
    host.run(f"sleep 25; kill -0 {pid}")
    assert login("berth exec box -- cat /dev/shm/mark").stdout == "kept\n"
    login("berth shutdown")
    wait_until(lambda: not host.run("loginctl list-users --no-legend").stdout, "the logout", 120)


@needs_firecracker
def test_the_image_carries_a_given_firecracker_and_its_node_runs_it(make_host, tmp_path):
    archive = output_of(REPOSITORY / "tools/image", "--firecracker", FIRECRACKER)
    root, packed = tmp_path / "bundle/rootfs", tmp_path / "image.erofs"
    output_of("skopeo", "copy", f"oci-archive:{archive}", f"oci:{tmp_path}/layout:dev")
    output_of("umoci", "unpack", "--image", f"{tmp_path}/layout:dev", root.parent)
    output_of("cmp", FIRECRACKER, root / "usr/local/bin/firecracker")
    output_of("mkfs.erofs", "--quiet", packed, root)

    host = make_host("--file", packed)
    host.boot()
    # The settings are those that the chart gives a node with KVM.
    host.run("""mkdir /image; mount -o ro /mnt/run/files/image.erofs /image
        for folder in dev proc sys; do mount --rbind /$folder /image/$folder; done
        mount -t tmpfs tmp /image/tmp; mount --bind /volume/home /image/var/lib/berth
        echo 'accel = kvm' >/volume/home/berth.conf""")
    berth = "chroot /image env -i PATH=/usr/local/bin:/usr/bin BERTH_HOME=/var/lib/berth berth"
    assert host.run(f"{berth} run -- echo up").stdout == "up\n"
    assert host.api.get("/v1/server")["vmm"] == "firecracker"
