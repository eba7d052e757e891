"""OpenSSH's programs, rsync and git, against sandboxes with no sshd and a closed network."""

import contextlib
import fcntl
import os
import pty
import socket
import struct
import subprocess
import termios

import pytest
from harness import scaled, wait_until
from harness.images import busybox_layer
from harness.workspace import GIT_ENV, Project


@pytest.fixture(scope="module")
def busybox(server):
    server.berth("template", "import", "ssh-busybox", "-", input=busybox_layer())
    yield "ssh-busybox"
    server.berth("template", "rm", "ssh-busybox")


@pytest.fixture
def ssh(repository, tmp_path):
    """Runs a script as an editor would: with the stanza, and none of berth's variables."""
    client = {"BERTH_HOME": str(tmp_path / "100% of a client's home")}
    config = tmp_path / "config"
    config.write_text(repository.berth("ssh-config", env=client).stdout)
    assert repository.server.token not in config.read_text()
    outside = Project(repository.server, tmp_path / "outside")
    env = {"PATH": os.environ["PATH"], "F": str(config), "GIT_SSH_COMMAND": f"ssh -F {config}"}
    env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}

    def run(script, **options):
        return subprocess.run(
            ["sh", "-ec", script],
            cwd=outside.folder,
            env={**env, **GIT_ENV, "RSYNC_RSH": env["GIT_SSH_COMMAND"]},
            text=True,
            timeout=scaled(120),
            **{"check": True, "stdout": subprocess.PIPE, **options},
        )

    run.outside = outside
    return run


@pytest.mark.parametrize("image", ["base", "busybox"])
def test_ssh_scp_sftp_rsync_and_git_work(repository, ssh, image, request):
    template = request.getfixturevalue("busybox") if image == "busybox" else "base"
    repository.create("--template", template)
    large = os.urandom(6 << 20)
    (ssh.outside / "large").write_bytes(large)
    ssh.outside.write({"tree/sub/x": "x\n"})

    done = ssh(
        "echo in | ssh -F $F box.berth 'cat; pwd; echo oops >&2; exit 7'",
        check=False,
        stderr=subprocess.PIPE,
    )
    assert (done.returncode, done.stdout, done.stderr) == (7, "in\n/workspace\n", "oops\n")

    ssh("scp -qF $F large box.berth:~/; scp -qF $F box.berth:/root/large back")
    assert (ssh.outside / "back").read_bytes() == large
    ssh.outside.write({"batch": "rm large\ncd /workspace\nmkdir made\nput -r tree made\nget b\n"})
    ssh("sftp -qF $F -b batch box.berth")
    assert ssh.outside.read("b") == "v1\n" and repository.inside("cat made/tree/sub/x") == "x\n"

    ssh("rsync -a tree box.berth:/tmp/; rsync -a box.berth:/tmp/tree/ synced")
    assert ssh.outside.read("synced/sub/x") == "x\n"
    fetch = "git init -q; git fetch -q box.berth:/workspace main; git log --format=%s FETCH_HEAD"
    assert ssh(fetch).stdout == "first\n"

    # This account has no line in /etc/passwd.
    ssh("scp -qF $F b 4321@box.berth:/tmp/theirs; scp -OqF $F 4321@box.berth:/tmp/theirs again")
    assert repository.inside("stat -c %u /tmp/theirs") == "4321\n"


def test_a_session_has_the_variables_of_exec_and_wakes_the_sandbox(repository):
    def variables(*command):
        listed = repository.berth(*command, "env").stdout.splitlines()
        return {line for line in listed if line.split("=")[0] not in ("_", "SHLVL", "PWD")}

    repository.create("-e", "GREETING=hello there")
    expected = variables("exec", "-u", "user", "box", "--")
    repository.berth("suspend", "box")
    assert variables("ssh", "-u", "user", "box") == expected and "GREETING=hello there" in expected
    assert repository.berth("ssh", "box", "exit 3", check=False).returncode == 3

    repository.berth("stop", "box")
    assert "berth start" in repository.berth("ssh", "box", "true", check=False).stderr
    assert "no sandbox is called" in repository.refusal("ssh", "none")


def test_a_terminal_has_its_size_and_ends_with_the_client(repository):
    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(line, wanted):
        os.write(ours, line)
        with contextlib.suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return wanted in screen

    repository.create()
    ours, theirs = pty.openpty()
    screen = bytearray()
    os.set_blocking(ours, False)
    resize(30, 100)
    client = repository.server.spawn(
        *("ssh", "box"),
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    wait_until(lambda: shows(b"", b"/workspace#"), "the prompt")
    wait_until(lambda: shows(b"stty size\n", b"30 100"), "the size")
    resize(40, 120)
    wait_until(lambda: shows(b"stty size\n", b"40 120"), "the new size")
    client.kill()
    wait_until(lambda: "bash" not in repository.berth("ps", "box").stdout, "the shell to end")
    os.close(ours)
    os.close(theirs)


def test_local_ports_are_forwarded_and_nothing_else_is(repository, ssh, tmp_path):
    def fetch(path):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendall(b"GET /b HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read()
        return None

    repository.create()
    repository.berth("exec", "-d", "box", "--", "python3", "-m", "http.server", "-b", "127.0.0.1")
    inward, onward = tmp_path / "inward", tmp_path / "onward"
    client = repository.server.spawn(
        *("ssh", "-N", "-L", f"{inward}:localhost:8000", "-L", f"{onward}:example.test:8000", "box")
    )
    assert wait_until(lambda: fetch(inward), "the guest's server").endswith(b"\r\n\r\nv1\n")
    assert not fetch(onward)
    client.terminate()

    script = "ssh-agent ssh -A -F $F box.berth 'echo ${SSH_AUTH_SOCK:-none}'"
    assert ssh(script).stdout == "none\n"
    remote = "ssh -F $F -o ExitOnForwardFailure=yes -R 9000:localhost:9 box.berth true"
    assert ssh(remote, check=False).returncode == 255


def test_sessions_share_one_connection_and_a_stalled_one_holds_up_no_other(repository, ssh):
    repository.create()
    shared = "ssh -F $F -S ./control"
    done = ssh(
        f"""{shared} -MNf box.berth >/dev/null; trap '{shared} -qO exit box.berth' EXIT
        {shared} box.berth 'yes | head -c 20000000' | (until [ -e go ]; do sleep 0.1; done; wc -c) &
        {shared} box.berth 'until grep -qs pipe_write /proc/*/wchan; do sleep 0.1; done; echo other'
        touch go; wait
        for _ in $(seq 40); do {shared} box.berth 'exit 3' || echo $?; done | uniq -c"""
    )
    assert done.stdout.split() == ["other", "20000000", "40", "3"]


def test_an_upload_waits_for_a_slow_reader(repository, ssh):
    repository.create()
    done = ssh(
        """{ head -c 30000000 /dev/zero; touch sent; } |
            ssh -F $F box.berth 'touch began; until [ -e go ]; do sleep 0.1; done; wc -c' &
        ssh -F $F box.berth 'until [ -e began ]; do sleep 0.1; done; sleep 2'
        test ! -e sent; ssh -F $F box.berth touch go; wait"""
    )
    assert done.stdout == "30000000\n"


def test_a_lost_client_hangs_up_its_command_and_spares_what_ignores_that(repository):
    repository.create()
    script = """trap '' HUP; sleep 1000 >/dev/null 2>&1 & echo $! >pid
        trap 'touch hung-up' HUP; echo; wait"""
    client = repository.server.spawn("ssh", "box", script, stdin=subprocess.DEVNULL)
    assert client.stdout.readline() == b"\n"
    client.kill()
    wait_until(lambda: "hung-up" in repository.inside("ls"), "the signal")
    assert repository.inside("sleep 1; cat /proc/$(cat pid)/comm") == "sleep\n"


def test_the_stanza_names_its_server_whatever_the_variables_say(repository, ssh):
    repository.create()
    with socket.create_server(("127.0.0.1", 0)) as other:
        url = f"http://127.0.0.1:{other.getsockname()[1]}"
        assert ssh(f"BERTH_URL={url} timeout 60 ssh -F $F box.berth pwd").stdout == "/workspace\n"
