"""How a host comes to run Firecracker, and what it does when it cannot."""

import json

import pytest
from harness import VMM
from harness.vm import firecracker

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
    assert (finding["status"], finding["detail"]) == ("ok", "firecracker 1.16.1")
    assert runtime_of_a_new_sandbox(host) == "firecracker"
    assert host.children() == halves
    api.act(earlier, "wake")
    assert api.output(earlier, "cat /dev/shm/mark") == "kept\n"
    assert api.sandbox(earlier)["runtime"] == "qemu"

    # One that fails its trial does not take the place of one that works.
    said = host.berth("setup", "--firecracker", without_a_network(host.scratch / "broken")).stderr
    assert "failed its trial" in said and "firecracker 1.16.1" in said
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
    old = altered(host.scratch / "bin/firecracker", b"1.16.1", b"1.15.1")
    refused = host.berth("setup", "--firecracker", old, check=False)
    assert refused.returncode == 125 and "not 1.15.1" in refused.stderr
    finding = vmm_finding(host)
    assert finding["detail"].startswith("qemu") and "not 1.15.1" in finding["detail"]


def test_doctor_names_the_vmm_of_a_server_that_has_other_settings(host):
    host.berth("setup", "--firecracker", firecracker())
    host.flags = ["--vmm", "qemu"]
    finding = vmm_finding(host.start())
    assert finding["status"] == "warning"
    assert finding["detail"].startswith("qemu") and "firecracker 1.16.1" in finding["detail"]
