"""The supervisor behind berth serve."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from harness import scaled, wait_until
from harness.namespace import inside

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


def test_the_api_has_no_privilege(server):
    lines = Path(f"/proc/{child(server, 'berth-api').pid}/status").read_text().splitlines()
    status = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
    assert "0" not in status["Uid"]
    assert int(status["CapPrm"][0], 16) == 0
    assert status["NoNewPrivs"] == ["1"]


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
