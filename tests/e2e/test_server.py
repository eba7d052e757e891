"""The supervisor behind berth serve."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import Process, scaled, wait_until
from harness.namespace import inside
from harness.settings import BUILD

pytestmark = pytest.mark.direct("it is about the one server's own processes")


def child(server, name):
    return next((p for p in server.children() if p.name == name and p.alive()), None)


def serve_until_stopped(server, *flags):
    """The URL that a server prints. Its listen setting is only what the flags say."""
    process = server.spawn("serve", *flags, local=True, text=True)
    url = process.stdout.readline().strip()
    assert url, process.stderr.read()
    assert json.loads((server.home / "server.json").read_text()) == {
        "format": 1,
        "url": url,
        "pid": process.pid,
    }
    process.terminate()
    assert process.wait(scaled(10)) == 0
    return url


def test_children_are_restarted_and_signals_leave_sandboxes_running(make_server):
    server = make_server()
    sandbox = server.api.create()
    server.api.output(sandbox, "echo kept >/dev/shm/mark")
    for name in ("berth-node", "berth-api"):
        old = child(server, name)
        old.kill()
        wait_until(lambda name=name, old=old: child(server, name) not in (None, old), name)
        wait_until(server.ready, "the server to be ready")
        assert server.api.output(sandbox, "cat /dev/shm/mark") == "kept\n"
    for number in (signal.SIGTERM, signal.SIGINT):
        children = server.children()
        os.killpg(server.process.pid, number)
        assert server.process.wait(scaled(10)) == 0
        assert not any(process.alive() for process in children)
        assert server.start().api.output(sandbox, "cat /dev/shm/mark") == "kept\n"


def status_of(folder):
    lines = (folder / "status").read_text().splitlines()
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def assert_confined(process, supervisor):
    """The tests may run under a filter themselves, so each thread must have one more."""
    inherited = int(status_of(Path(f"/proc/{supervisor.pid}"))["Seccomp_filters"][0])
    checked = 0
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        try:
            status = status_of(thread)
        except (FileNotFoundError, ProcessLookupError):
            continue
        assert "0" not in status["Uid"]
        assert int(status["CapPrm"][0], 16) == 0
        assert status["NoNewPrivs"] == ["1"]
        assert int(status["Seccomp_filters"][0]) == inherited + 1
        checked += 1
    assert checked


def databases_in(text):
    return set(re.findall(r"lib(sqlite3|pq)\.so", text))


def test_the_api_has_no_privilege(server):
    assert_confined(child(server, "berth-api"), server.process)


def test_a_nodes_listener_has_no_privilege(make_server):
    server = make_server(start=False)
    keys = server.scratch / "keys"
    server.berth("cluster", "certs", keys)
    flags = ["--cluster-ca", keys / "ca.pem", "--cluster-cert", keys / "node.pem"]
    node = server.spawn("node", *flags, "--cluster-key", keys / "node.key", local=True, text=True)
    assert node.stdout.readline(), node.stderr.read()

    # The listener closes this connection, which shows that it has installed its filter and serves.
    with socket.create_connection(("127.0.0.1", server.port), scaled(10)) as connection:
        connection.sendall(b"x" * 5)
        while connection.recv(100):
            pass
    [listener] = [p for p in Process.of(node.pid).children() if p.name == "berth-gate"]
    assert_confined(listener, node)
    node.terminate()
    assert node.wait(scaled(10)) == 0


def test_only_the_server_links_a_database(server):
    for program in (BUILD / "berth", *BUILD.glob("berth-*")):
        if program.is_file():
            linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=False)
            wanted = {"sqlite3", "pq"} if program.name == "berth-server" else set()
            assert databases_in(linked.stdout) == wanted, program
    for process in (server.process, child(server, "berth-node")):
        assert not databases_in(Path(f"/proc/{process.pid}/maps").read_text())
    assert databases_in(Path(f"/proc/{child(server, 'berth-api').pid}/maps").read_text())


def test_a_restarted_child_keeps_its_release_and_its_settings(make_server):
    """An upgrade replaces the programs under a live server, and an operator edits berth.conf."""
    server = make_server(start=False)
    programs = server.scratch / "programs"
    programs.mkdir()
    for program in (BUILD / "berth", *BUILD.glob("berth-*")):
        if program.is_file():
            shutil.copy(program, programs)
    with (server.home / "berth.conf").open("a") as settings:
        settings.write("upstream-proxy = http://me:hunter2@127.0.0.1:9\npool = 0\n")
    argv = [programs / "berth", "serve", "--domain", "kept.test"]
    server.process = subprocess.Popen(argv, env=server.environment(local=True))
    wait_until(server.ready, "the server", 120)

    (server.home / "berth.conf").write_text("this is no setting\n")
    for name in ("berth-node", "berth-server"):
        (programs / name).unlink()
        shutil.copy("/bin/false", programs / name)
    for name in ("berth-node", "berth-api"):
        old = child(server, name)
        for part in ("cmdline", "environ"):
            shown = Path(f"/proc/{old.pid}/{part}").read_text()
            assert "hunter2" not in shown and server.token not in shown
        old.kill()
        wait_until(lambda name=name, old=old: child(server, name) not in (None, old), name)
        wait_until(server.ready, "the server to be ready")
    assert server.api.get("/v1/server")["domain"] == "kept.test"


def test_a_second_server_is_told_of_the_first(server):
    done = server.berth("serve", "--listen", "127.0.0.1:0", check=False)
    assert done.returncode == 125
    assert f"already serving this home ({server.url})" in done.stderr
    assert server.ready()


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(make_server):
    server = make_server(start=False)
    with socket.create_server(("127.0.0.1", server.port)):
        done = server.berth("serve", check=False)
    assert done.returncode == 125
    assert f"cannot listen on 127.0.0.1:{server.port}" in done.stderr


def test_the_default_port_gives_way_and_the_new_one_is_kept(make_server):
    server = make_server(start=False, isolated=True)
    settings = server.home / "berth.conf"
    lines = settings.read_text().splitlines(keepends=True)
    settings.write_text("".join(line for line in lines if not line.startswith("listen")))

    assert serve_until_stopped(server) == "http://127.0.0.1:7420"
    with inside(server.namespace), socket.create_server(("127.0.0.1", 7420)):
        other = serve_until_stopped(server)
    assert other != "http://127.0.0.1:7420"
    assert serve_until_stopped(server) == other
    assert serve_until_stopped(server, "--listen", "127.0.0.1:0") == other


def test_a_child_that_cannot_start_ends_the_server_with_its_error(make_server):
    server = make_server(start=False)
    (server.home / "control").mkdir()
    (server.home / "control" / "berth.db").write_text("this is no database\n" * 100)
    done = server.berth("serve", check=False)
    assert done.returncode == 125
    assert "database" in done.stderr
