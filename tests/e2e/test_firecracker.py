"""How a host comes to run Firecracker, and what it does when it cannot."""

import json
import os

import pytest
from harness import VMM
from harness.vm import firecracker, firecracker_version

pytestmark = [
    pytest.mark.skipif(VMM != "firecracker", reason="it needs tools/test --firecracker"),
    pytest.mark.direct("it sets up the one home"),
]


@pytest.fixture
def host(make_server):
    """It chooses its own VMM, and has no Firecracker yet, nor a way to download one."""
    server = make_server(isolated=True, start=False)
    server.choose_vmm_itself()
    (server.home / "node/firecracker.json").unlink()
    (server.scratch / "bin").mkdir()
    server.extra_env["PATH"] = f"{server.scratch}/bin:/usr/bin:/bin"
    return server


def altered(path, old, new):
    binary = firecracker().read_bytes()
    assert old in binary
    path.write_bytes(binary.replace(old, new))
    path.chmod(0o755)
    return path


def without_a_network(path):
    """It passes every check but a boot."""
    return altered(path, b"/dev/net/tun", b"/dev/net/nut")


def of_version(path, version):
    return altered(path, firecracker_version().encode(), version.encode())


def named():
    return f"firecracker {firecracker_version()}"


def vmm_finding(server):
    findings = json.loads(server.berth("doctor", "--json").stdout)["findings"]
    return next(finding for finding in findings if finding["check"] == "vmm")


def runtime_of_a_new_sandbox(server):
    sandbox = server.api.create()
    assert server.api.output(sandbox, "echo up") == "up\n"
    return server.api.sandbox(sandbox)["runtime"]


def test_a_running_server_takes_up_what_setup_installs(host):
    api = host.start().api
    assert vmm_finding(host)["detail"].startswith("qemu")
    earlier = api.create()
    api.output(earlier, "echo kept >/dev/shm/mark")
    api.act(earlier, "suspend")
    halves = host.children()

    host.berth("setup", "--firecracker", firecracker())
    finding = vmm_finding(host)
    assert (finding["status"], finding["detail"]) == ("ok", named())
    assert runtime_of_a_new_sandbox(host) == "firecracker"
    assert host.children() == halves
    api.act(earlier, "wake")
    assert api.output(earlier, "cat /dev/shm/mark") == "kept\n"
    assert api.sandbox(earlier)["runtime"] == "qemu"

    # One that fails its trial does not take the place of one that works.
    said = host.berth("setup", "--firecracker", without_a_network(host.scratch / "broken")).stderr
    assert "failed its trial" in said and named() in said
    assert runtime_of_a_new_sandbox(host) == "firecracker"


def test_a_firecracker_that_fails_its_trial_leaves_a_host_that_works_on_qemu(host):
    without_a_network(host.scratch / "bin/firecracker")
    insisted = host.berth("setup", "--vmm", "firecracker", check=False)
    assert insisted.returncode == 125 and "/dev/net/nut" in insisted.stderr

    said = host.berth("setup").stderr
    assert "failed its trial" in said and "/dev/net/nut" in said and "qemu" in said
    assert "Downloading" not in said
    again = host.berth("setup").stderr
    assert "Downloading" in again and "failed its trial" in again
    finding = vmm_finding(host)
    assert finding["status"] == "warning"
    assert finding["detail"].startswith("qemu") and "/dev/net/nut" in finding["detail"]
    assert runtime_of_a_new_sandbox(host.start()) == "qemu"

    host.berth("setup", "--firecracker", firecracker())
    assert runtime_of_a_new_sandbox(host) == "firecracker"


def test_another_version_is_refused_by_name_and_is_not_used(host):
    version = firecracker_version().replace("1.16", "1.15")
    old = of_version(host.scratch / "bin/firecracker", version)
    refused = host.berth("setup", "--firecracker", old, check=False)
    assert refused.returncode == 125 and f"not {version}" in refused.stderr
    finding = vmm_finding(host)
    assert finding["detail"].startswith("qemu") and f"not {version}" in finding["detail"]


def test_setup_takes_up_a_new_firecracker_on_path(host):
    for version in (firecracker_version(), firecracker_version()[:-1] + "9"):
        of_version(host.scratch / "bin/firecracker", version)
        host.berth("setup")
        assert vmm_finding(host)["detail"] == f"firecracker {version}"

    of_version(host.scratch / "bin/firecracker", version.replace("1.16", "1.17"))
    assert "not 1.17" in host.berth("setup").stderr
    assert vmm_finding(host)["detail"] == f"firecracker {version}"


def test_a_server_that_could_not_read_what_setup_installed_tries_again(host):
    host.start().berth("setup", "--firecracker", firecracker())
    installed = host.home / "node/firecracker.json"
    content, times = installed.read_bytes(), installed.stat()

    for text, runtime in ((b"?" * len(content), "qemu"), (content, "firecracker")):
        installed.write_bytes(text)
        os.utime(installed, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert host.api.get("/v1/server")["vmm"] == runtime


def test_doctor_names_the_vmm_of_a_server_that_has_other_settings(host):
    host.berth("setup", "--firecracker", firecracker())
    host.flags = ["--vmm", "qemu"]
    finding = vmm_finding(host.start())
    assert finding["status"] == "warning"
    assert finding["detail"].startswith("qemu") and named() in finding["detail"]
