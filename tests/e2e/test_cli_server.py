"""The berth program and a server that starts, dies and shuts down under it."""

import http.server
import json
import socket
import threading

import pytest
from harness import Process, scaled, wait_until

pytestmark = pytest.mark.direct("the CLI starts only a local server")


def test_clients_that_race_start_one_server_and_shutdown_ends_it(make_server):
    server = make_server(start=False, home="/".join(["long" * 50] * 8))
    clients = [server.spawn("ls", "--json", local=True) for _ in range(4)]
    outputs = [client.communicate(timeout=scaled(120)) for client in clients]
    assert [stdout for stdout, _ in outputs] == [b"[]\n"] * 4, outputs
    assert sum(b"started a server" in stderr for _, stderr in outputs) == 1

    server.berth("run", "-d", "--name", "box", "sh", "-c", "echo kept; sleep 300", local=True)
    server.berth("shutdown", local=True)
    wait_until(lambda: not server.processes(), "every process to end")
    assert "no server is running" in server.berth("shutdown", local=True).stderr

    assert json.loads(server.berth("inspect", "box", local=True).stdout)["state"] == "suspended"
    server.berth("wake", "box", local=True)
    assert "sleep 300" in server.berth("ps", "box", local=True).stdout


def test_a_failed_start_is_relayed(make_server):
    server = make_server(start=False)
    with socket.create_server(("127.0.0.1", server.port)):
        result = server.berth("ls", local=True, check=False)
    assert result.returncode == 125
    assert "did not start" in result.stderr and str(server.port) in result.stderr


def test_berth_url_never_starts_a_server(make_server):
    server = make_server(start=False)
    result = server.berth("ls", check=False)
    assert result.returncode == 125 and f"no server answers at {server.url}" in result.stderr
    assert not server.processes()


def test_kill_9_in_mid_command_loses_and_doubles_nothing(make_server):
    server = make_server()
    sandbox = server.api.create()
    lines = [b"%d\n" % number for number in range(400_000)]
    client = server.spawn("exec", "-i", sandbox, "sh", "-c", "cat; exit 9")
    follower = None

    def feed():
        with client.stdin:
            client.stdin.writelines(lines)

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    received = b""
    for _ in range(3):
        received += client.stdout.read(300_000)
        server.restart()
        if not follower:
            with (server.scratch / "followed").open("wb") as followed:
                follower = server.spawn("logs", "-f", sandbox, stdout=followed)
    received += client.stdout.read()

    assert client.wait(scaled(60)) == 9, client.stderr.read()
    assert received.splitlines(keepends=True) == lines
    assert follower.wait(scaled(60)) == 0
    assert (server.scratch / "followed").read_bytes() == received
    assert server.api.sandbox(sandbox)["state"] == "running"


def test_run_starts_its_dead_server_again(make_server):
    server = make_server(start=False)
    client = server.spawn("run", "-i", "cat", local=True, bufsize=0)
    client.stdin.write(b"before\n")
    assert client.stdout.readline() == b"before\n"
    Process.of(json.loads((server.home / "server.json").read_text())["pid"]).kill()

    stdout, stderr = client.communicate(b"after\n", scaled(120))
    assert (client.returncode, stdout) == (0, b"after\n"), stderr
    assert server.api.sandboxes() == []


def test_a_gap_in_the_output_is_reported(make_server):
    server = make_server("--process-output", 1)
    sandbox = server.api.create()
    whole = server.berth("exec", sandbox, "head", "-c", "4M", "/dev/zero")
    assert (len(whole.stdout), whole.stderr) == (4 << 20, "")
    kept = server.berth("logs", sandbox)
    assert 0 < len(kept.stdout) < 4 << 20 and "gap" in kept.stderr


def test_console_keeps_the_token_off_the_command_line(server, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$* $(stat -c %a "$1")"\ncat "$1"\nkill $PPID\n')
    browser.chmod(0o755)
    given, page = server.berth("console", env={"BROWSER": str(browser)}).stdout.splitlines()
    url = server.berth("console", "--print").stdout.strip()
    assert url == f"{server.url}/console/#token={server.token}" and url in page
    assert given.endswith(".html 600") and server.token not in given


def test_json_shows_every_page_with_the_members_of_a_newer_server(server):
    sandboxes = [{"future": {"é": [1.5, None]}, "id": f"sbx_{n}", "state": "novel"} for n in (1, 2)]

    class Newer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_second = "cursor=next" in self.path
            page = {"data": [sandboxes[is_second]], "next_cursor": None if is_second else "next"}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Newer) as newer:
        threading.Thread(target=newer.serve_forever, daemon=True).start()
        env = {"BERTH_URL": f"http://127.0.0.1:{newer.server_port}"}
        try:
            shown = server.berth("ls", "--json", env=env).stdout
            table = server.berth("ls", env=env).stdout
        finally:
            newer.shutdown()
    assert json.dumps(json.loads(shown)) == json.dumps(sandboxes)
    assert [row.split()[2] for row in table.splitlines()] == ["STATE", "novel", "novel"]


def test_a_duration_that_the_api_cannot_read_is_refused(server):
    for duration in (".5h", "5.s", "9999999999d"):
        refused = server.berth("token", "create", "--expires", duration, check=False)
        assert "--expires takes up to nine digits" in refused.stderr
        server.berth("events", "--since", duration)


def test_the_browser_is_looked_for_only_on_path(server, tmp_path):
    refused = server.berth("console", env={"BROWSER": "true", "PATH": str(tmp_path)}, check=False)
    assert "cannot run true" in refused.stderr
