"""berth setup, berth doctor, berth.conf, and an installed berth."""

import functools
import hashlib
import http.server
import json
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from harness import BERTH, BUILD, REPOSITORY, cgroup, scaled, wait_until
from harness.settings import NESTED

pytestmark = pytest.mark.direct("it sets up the one home")


@pytest.fixture
def idle(make_server):
    """A prepared home with no server."""
    return make_server(start=False)


@pytest.fixture
def bare(idle):
    """A home in which setup has not run."""
    shutil.rmtree(idle.home / "node")
    return idle


def doctor(server, **options):
    done = server.berth("doctor", "--json", check=False, **options)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ready"] else 1)
    return report["ready"], {finding["check"]: finding for finding in report["findings"]}


def test_doctor_passes_a_prepared_home_and_gives_every_warning_a_mend(idle):
    ready, findings = doctor(idle)
    assert ready, findings
    for check in ("setup", "vmm", "namespaces", "tun", "redirect", "seccomp"):
        assert findings[check]["status"] == "ok"
    assert all(bool(f.get("mend")) == (f["status"] != "ok") for f in findings.values())


@pytest.mark.skipif(not cgroup.IS_UNIFIED, reason="only on cgroup v2 must berth be alone in one")
def test_doctor_says_why_there_are_no_limits_and_then_how_to_get_them(idle):
    """With no systemd to be found, it shares the cgroup of the tests."""
    programs = idle.scratch / "bin"
    programs.mkdir()
    (programs / "systemd-run").symlink_to("/bin/false")
    finding = doctor(idle, env={"PATH": f"{programs}:{os.environ['PATH']}"})[1]["memory_limit"]
    assert "does not have the cgroup /sys/fs/cgroup" in finding["detail"]
    assert finding["mend"].startswith("start it with `systemd-run")


def test_doctor_needs_no_nft(idle):
    if os.geteuid() != 0:
        pytest.skip("hiding a program needs root")
    programs = idle.scratch / "bin"
    programs.mkdir()
    shutil.copy("/usr/sbin/mke2fs", programs)
    hide = 'mount -t tmpfs none /usr/sbin; cp -a "$0"/. /usr/sbin; exec "$@"'
    argv = ["unshare", "--mount", "sh", "-ec", hide, programs, BERTH, "doctor"]
    done = subprocess.run(argv, env=idle.environment(), capture_output=True, text=True)
    assert done.returncode == 0 and "takes nftables NAT rules" in done.stdout, done


def test_doctor_sends_a_new_user_to_setup_and_makes_no_home(idle):
    home = idle.scratch / "not" / "yet"
    ready, findings = doctor(idle, env={"BERTH_HOME": str(home)})
    assert not ready
    assert findings["setup"]["mend"] == "run berth setup"
    assert "GiB free" in findings["space"]["detail"]
    assert not home.parent.exists()


def test_a_mistake_in_the_settings_is_named_by_line(idle):
    with (idle.home / "berth.conf").open("a") as settings:
        settings.write("\r\nmemory = lots\r\n")
    line = len((idle.home / "berth.conf").read_text().splitlines())
    for command in ("serve", "setup"):
        done = idle.berth(command, check=False)
        assert done.returncode == 125
        assert f"berth.conf line {line}: memory takes a whole number" in done.stderr
    ready, findings = doctor(idle)
    assert not ready
    assert f"line {line}" in findings["settings"]["detail"]


def test_upstream_ca_must_hold_a_certificate(idle):
    done = idle.berth("serve", "--upstream-ca", idle.home / "FORMAT", check=False)
    assert done.returncode == 125
    assert "not a file of PEM certificates" in done.stderr


def test_setup_builds_nothing_twice(idle):
    before = (idle.home / "node" / "kernel.json").stat().st_ino
    done = idle.berth("setup", "--mirror", f"{idle.url}/nothing-listens-here")
    assert "Guest kernel: ready" in done.stderr
    assert "Template base: ready" in done.stderr
    assert done.stdout == ""
    assert (idle.home / "node" / "kernel.json").stat().st_ino == before


def test_a_file_that_is_no_kernel_changes_nothing(idle):
    before = (idle.home / "node" / "kernel.json").read_text()
    done = idle.berth("setup", "--kernel", idle.home / "FORMAT", check=False)
    assert done.returncode == 125
    assert "not an x86-64 Linux kernel" in done.stderr
    assert (idle.home / "node" / "kernel.json").read_text() == before


@pytest.mark.parametrize("is_right", [True, False], ids=["pinned", "altered"])
def test_the_images_build_takes_only_the_pinned_firecracker(tmp_path, is_right):
    release = tmp_path / "release-v1.16.1-x86_64"
    release.mkdir()
    for name in ("firecracker", "jailer"):
        for suffix in ("", ".debug"):
            (release / f"{name}-v1.16.1-x86_64{suffix}").write_text(name + suffix)
    archive = Path(shutil.make_archive(tmp_path / "release", "gztar", tmp_path, release.name))
    digest = hashlib.sha256(archive.read_bytes() if is_right else b"").hexdigest()
    pinned = (REPOSITORY / "src/cli/setup/firecracker_release.h").read_text()
    for folder in ("deploy", "src/cli/setup"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "src/cli/setup/firecracker_release.h").write_text(
        re.sub('https://[^"]*', archive.as_uri(), re.sub("[0-9a-f]{64}", digest, pinned))
    )
    script = shutil.copy(REPOSITORY / "deploy/fetch-firecracker", tmp_path / "deploy")

    done = subprocess.run([script, tmp_path / "out"], capture_output=True, text=True)
    installed = [path.read_text() for path in tmp_path.glob("out/*")]
    assert (done.returncode, installed) == ((0, ["firecracker"]) if is_right else (1, [])), done


def test_a_mirror_that_debian_did_not_sign_is_refused(bare, tmp_path):
    suite = tmp_path / "debian" / "dists" / "trixie"
    suite.mkdir(parents=True)
    (suite / "Release").write_text("Codename: trixie\nComponents: main\nArchitectures: amd64\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{mirror.server_port}/debian"
            done = bare.berth("setup", "--mirror", url, check=False, env={"no_proxy": "127.0.0.1"})
        finally:
            mirror.shutdown()
    assert done.returncode == 125
    assert "is not signed" in done.stderr
    assert not (bare.home / "node" / "kernel.json").exists()


def test_the_base_template_is_as_documented(api, sandbox):
    script = """set -e
        . /etc/os-release; echo $VERSION_ID $(whoami) $LANG
        for tool in bash git curl pip ps ip less; do command -v $tool >/dev/null; done
        test -s /etc/ssl/certs/ca-certificates.crt
        test -d /usr/lib/python3/dist-packages/pip/__pycache__
        test -d /usr/lib/python3.13/ensurepip/__pycache__
        ls /etc/apt/sources.list.d
        stat -c %U /home/user"""
    assert api.output(sandbox, script) == "13 root C.UTF-8\ndebian.sources\nuser\n"
    as_user = api.run(sandbox, "whoami; sudo -n whoami", user="user")
    assert (as_user.stdout, as_user.stderr) == (b"user\nroot\n", b"")


@pytest.mark.skipif(NESTED, reason="the emulated host has no meson")
def test_an_installed_berth_needs_nothing_of_the_checkout(idle):
    """The copy is outside the checkout, and finds its helpers only by its own place."""
    stage = idle.scratch / "stage"
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", stage]
    subprocess.run(install, check=True)
    [installed] = stage.glob("**/bin/berth")

    def berth(*arguments):
        options = {"env": idle.environment(local=True), "cwd": "/", "timeout": scaled(180)}
        return subprocess.check_output([installed, *arguments], text=True, **options)

    helpers = {path.name for path in installed.parent.parent.glob("libexec/berth/*")}
    assert helpers >= {"berth-agent", "berth-gateway", "berth-keeper", "berth-setup"}
    assert helpers >= {"berth-node", "berth-node-listener", "berth-server"}
    sandbox = berth("create").strip()
    assert berth("exec", sandbox, "--", "echo", "installed") == "installed\n"
    assert Path(f"/proc/{idle.keeper(sandbox).pid}/exe").resolve().is_relative_to(stage)
    for process in idle.processes():
        assert str(BUILD / "berth") not in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.skipif(
    not os.environ.get("BERTH_TEST_DOWNLOADS"),
    reason="it downloads from Debian, and tests keep to loopback; set BERTH_TEST_DOWNLOADS=1",
)
def test_a_setup_that_was_killed_goes_on_from_there(bare):
    work = bare.home / "setup" / "work"
    mounts = Path("/proc/self/mounts").read_text().count(str(bare.scratch))
    first = bare.spawn("setup", stderr=subprocess.DEVNULL)
    # Some releases of mmdebstrap download git only after the essential packages are installed.
    for wanted in ("tree/bin/sh", "packages/git_*.deb"):
        wait_until(lambda w=wanted: first.poll() is not None or any(work.glob(w)), timeout=900)
    assert first.poll() is None
    first.kill()
    first.wait()
    assert Path("/proc/self/mounts").read_text().count(str(bare.scratch)) == mounts
    # A link shows whether a download is replaced.
    kept = bare.scratch / "kept.deb"
    os.link(package := next(work.glob("packages/git_*.deb")), kept)

    def start():
        return bare.spawn("setup", stdout=subprocess.DEVNULL, text=True)

    both = [start(), start()]
    wait_until(lambda: (work / "tree/usr/bin/git").exists(), "git to be unpacked", 900)
    assert package.samefile(kept)
    said = [setup.communicate(timeout=scaled(900))[1] for setup in both]
    assert [setup.returncode for setup in both] == [0, 0], said
    assert all("Guest kernel: ready" in text for text in said)
    assert sum("Template base: ready" in text for text in said) == 1
    assert not work.parent.exists()
    assert bare.start().berth("run", "--", "git", "--version").stdout.startswith("git version")
