"""The Debian package under a real systemd, with the commands of docs/install.md."""

import contextlib
import json
import os
import platform
import shlex
import shutil
import subprocess

import pytest
from harness import REPOSITORY, wait_until
from harness.container import Container, cgroup2_folder, make_root
from harness.home import fill_home, make_scratch

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.direct("it has its own")]

OLD, NEW = "0~test1", "0~test2"
SETTINGS = "vmm = qemu\naccel = tcg\npool = 1\n"
# The mark is in the process's memory alone.
COUNTER = """import itertools, os, time
mark = os.urandom(8).hex()
for number in itertools.count():
    print(number, mark, flush=True)
    time.sleep(0.02)
"""


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture(scope="module")
def packages():
    if os.geteuid() != 0:
        pytest.skip("a container needs root")
    if not shutil.which("systemd-nspawn") or not cgroup2_folder():
        pytest.skip("a container needs systemd-container and cgroup v2")
    return {version: output_of(REPOSITORY / "tools/package", version) for version in (OLD, NEW)}


@pytest.fixture(scope="module")
def suite():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


@pytest.fixture
def host(packages, suite):
    """The package is installed, the home is set up, and `admin` may use sudo."""
    archive = make_root(suite, output_of("dpkg-deb", "--field", packages[OLD], "Depends"))
    scratch = make_scratch()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, scratch)
        host = cleanup.enter_context(contextlib.closing(Container(archive, scratch)))
        fill_home(host.root / "var/lib/berth")
        for version, package in packages.items():
            shutil.copy(package, host.root / f"srv/berth_{version}_amd64.deb")
        # In place before the first start, which would otherwise look for KVM.
        (host.root / "etc/berth").mkdir()
        (host.root / "etc/berth/berth.conf").write_text(SETTINGS)
        (host.root / "etc/dpkg/dpkg.cfg.d/keep-settings").write_text("force-confold\n")
        (host.root / "etc/sudoers.d/admin").write_text("admin ALL=NOPASSWD: ALL\nDefaults !fqdn\n")
        host.boot()
        cleanup.callback(lambda: print(host.run("journalctl -u 'berth*'", check=False).stdout))
        host.run("useradd --create-home admin; useradd --create-home alice")
        install(host, OLD)
        yield host


def admin(host, script):
    return host.run(script, "admin").stdout


def install(host, version):
    admin(host, f"cd /srv; sudo apt-get install -y ./berth_{version}_amd64.deb")
    assert host.run("dpkg-query --show -f '${Version}' berth").stdout == version


def count_lines(text):
    """They must be one process's, with none lost or doubled."""
    lines = text.split("\n")[:-1]
    assert lines == [f"{number} {lines[0].split()[1]}" for number in range(len(lines))]
    return len(lines)


def start_counter(host):
    admin(host, "sudo berth create --name box")
    admin(host, f"sudo berth exec -d box -- python3 -c {shlex.quote(COUNTER)}")
    return wait_until(lambda: admin(host, "sudo berth logs box"), "the first line")


def assert_counter_goes_on(host, earlier):
    """Reading the log wakes nothing."""
    so_far = count_lines(admin(host, "sudo berth logs box"))
    wait_until(lambda: count_lines(admin(host, "sudo berth logs box")) > so_far + 20, "more lines")
    assert admin(host, "sudo berth logs box").startswith(earlier)


def vmm_pid(host):
    record = next(host.root.glob("var/lib/berth/node/sandboxes/*/vm/process.json"))
    pid = json.loads(record.read_text())["pid"]
    assert "qemu" in host.run(f"cat /proc/{pid}/cmdline").stdout
    return pid


def server_pid(host):
    return int(host.run("systemctl show --value -p MainPID berth").stdout)


def assert_all_is_suspended(host):
    assert list(host.root.glob("var/lib/berth/node/sandboxes/*/saved"))
    wait_until(lambda: host.run("pgrep 'qemu|^berth'", check=False).returncode == 1, "their end")


def test_work_survives_an_upgrade_and_a_reboot(host, tmp_path):
    start_counter(host)
    vmm, server = vmm_pid(host), server_pid(host)
    streamed = tmp_path / "streamed"
    with streamed.open("w") as output:
        client = host.spawn("sudo berth logs -f box", "admin", stdout=output)
    wait_until(streamed.read_text, "the stream")

    install(host, NEW)
    assert server_pid(host) not in (0, server)
    assert vmm_pid(host) == vmm
    so_far = count_lines(admin(host, "sudo berth logs box"))
    wait_until(lambda: count_lines(streamed.read_text()) > so_far + 20, "the stream to go on")
    assert client.poll() is None
    assert admin(host, "sudo berth run -- echo new") == "new\n"

    host.shut_down()
    client.wait()
    assert list(host.root.glob("var/lib/berth/node/sandboxes/*/saved"))
    host.boot()
    assert_counter_goes_on(host, streamed.read_text())


def test_only_a_stop_or_a_removal_suspends(host):
    earlier = start_counter(host)
    vmm, server = vmm_pid(host), server_pid(host)
    admin(host, "sudo berth config check && sudo systemctl restart berth")
    assert server_pid(host) not in (0, server)
    server = server_pid(host)
    host.run(f"kill -KILL {server}")
    wait_until(lambda: server_pid(host) not in (0, server), "systemd to start it again")
    host.run("systemctl start berth")
    assert vmm_pid(host) == vmm

    admin(host, "sudo systemctl restart berth-sandboxes; sudo systemctl start berth")
    assert_counter_goes_on(host, earlier)
    assert vmm_pid(host) != vmm

    admin(host, "sudo systemctl stop berth")
    assert "systemctl start berth" in host.run("berth ls", check=False).stderr
    assert not list(host.root.glob("var/lib/berth/server.log"))
    admin(host, "sudo systemctl start berth")
    assert_counter_goes_on(host, earlier)

    # With no server to suspend it, the sandbox stands in the way of a removal.
    host.run("systemctl kill --signal=TERM berth")
    wait_until(lambda: server_pid(host) == 0, "the server's end")
    vmm = vmm_pid(host)
    assert "not suspended" in host.run("apt-get remove -y berth 2>&1", check=False).stdout
    assert vmm_pid(host) == vmm
    admin(host, "sudo systemctl start berth")

    admin(host, "sudo apt-get remove -y berth")
    assert_all_is_suspended(host)
    assert "/var/lib/berth is kept" in admin(host, "sudo apt-get purge -y berth")
    assert not (host.root / "etc/berth").exists()
    (host.root / "etc/berth").mkdir()
    (host.root / "etc/berth/berth.conf").write_text(SETTINGS)
    install(host, NEW)
    assert_counter_goes_on(host, earlier)


def test_people_reach_the_service_and_its_jails_hold(host):
    assert host.run("systemd-analyze verify berth.service berth-sandboxes.service").stderr == ""
    host.run("systemd-analyze security --threshold=55 berth.service")
    admin(host, "sudo berth setup; sudo berth doctor; man -w berth berth.conf")

    refused = host.run("berth ls", "alice", check=False)
    assert refused.returncode == 125 and "BERTH_TOKEN" in refused.stderr
    admin(host, "sudo berth project set alice")
    token = admin(host, "sudo berth token create --project alice --name laptop").strip()
    alice = f"export BERTH_URL=http://127.0.0.1:7420 BERTH_TOKEN={token}; "
    host.run(alice + "berth create --name own --allow example.test", "alice")
    # The gateway answers this itself, through the tap.
    host.run(alice + "berth exec own -- getent hosts example.test", "alice")
    host.run(alice + "berth volume create data; berth snapshot own", "alice")
    host.run("cd; printf 'FROM base\\nRUN touch /built\\n' >Dockerfile", "alice")
    host.run(alice + "berth template build mine ~; berth run --template mine -- ls /built", "alice")
    assert admin(host, 'eval "$(sudo berth env)"; berth ls -q') == ""

    pid = vmm_pid(host)
    status = host.run(f"cat /proc/{pid}/status").stdout
    assert "CapBnd:\t0000000000000000" in status and "Uid:\t0\t" not in status
    assert "/berth-sandboxes.service/" in host.run(f"cat /proc/{pid}/cgroup").stdout
    tuned = f"nsenter --net --target {pid} cat /proc/sys/net/ipv4/icmp_ratemask"
    assert host.run(tuned).stdout == "0\n"

    admin(
        host, "sudo berth backup /srv/backup; sudo BERTH_HOME=/srv/copy berth restore /srv/backup"
    )
    assert (host.root / "srv/copy/berth.conf").read_text() == SETTINGS
