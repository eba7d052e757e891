"""A home that the last release has used, with its agents and keepers still at work."""

from pathlib import Path

import harness.server
import pytest
from harness import VMM
from harness.settings import RELEASED
from harness.sites import Handler, Site

pytestmark = [
    pytest.mark.slow,
    pytest.mark.direct("it upgrades the one server"),
    pytest.mark.skipif(not RELEASED, reason="BERTH_TEST_RELEASED names no build of the release"),
    pytest.mark.skipif(VMM != "qemu", reason="the release starts no sandbox on Firecracker"),
]


def test_what_the_release_made_goes_on_and_gains_the_new_guarantees(
    make_server, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server()
        api = server.api
        volume = server.berth("volume", "create", "data", "--size", 64).stdout.strip()
        asleep = server.berth("create", "--volume", "data:/data").stdout.strip()
        running = api.create()
        for box in (asleep, running):
            api.output(box, "echo memory >/dev/shm/mark")
        snapshot = api.snapshot(running)
        api.act(asleep, "suspend")
        token = server.berth("token", "create", "--name", "old").stdout.strip()
        wanted = {"port": 8000, "protocol": "http"}
        session = api.post(f"/v1/sandboxes/{running}/port-sessions", wanted)["attach"]
    server.restart()

    (child,) = api.fork(snapshot)
    api.act(asleep, "wake")
    for box in (asleep, running, child):
        assert api.output(box, "cat /dev/shm/mark") == "memory\n"
    entries = [{"path": f"/{name}", "data_base64": "a2VwdA=="} for name in "ab"]
    api.post(f"/v1/sandboxes/{running}/files:write_batch", {"entries": entries})
    assert api.output(running, "cat /a /b") == "keptkept"

    # That agent would follow a link out of the volume.
    plain = volume.replace("-", "")
    headers = {"Authorization": f"Bearer {api.get(f'/volumes/{plain}')['token']}"}
    listing = f"/volumecontent/{plain}/dir?path=/"
    assert "stop and start" in api.request("GET", listing, headers=headers).text

    # Nobody knows which token made that session.
    def through_session():
        return api.request("GET", session["url"], headers={"X-Berth-Token": session["token"]})

    assert through_session().status_code == 502
    server.berth("ls", env={"BERTH_TOKEN": token})
    server.berth("token", "revoke", "old")
    assert through_session().status_code == 401

    (tmp_path / "a").write_text("kept")
    server.berth("cp", "-", f"{asleep}:/data/a", input="kept")
    server.berth("cp", f"{tmp_path}/.", f"{child}:/data")
    for box in (asleep, child):
        api.act(box, "kill")
        api.act(box, "start")
        assert api.output(box, "cat /data/a") == "kept"
    assert api.request("GET", listing, headers=headers).json()[0]["name"] == "a"
    assert server.berth("check").stdout == ""


class Recorder(Handler):
    def do_GET(self):
        self.server.seen.append(f"{self.path} {self.headers}")
        self.reply()


def test_a_stored_secret_goes_only_where_credentials_go_and_the_log_still_reads(
    make_server, monkeypatch
):
    value = "the-real-value"

    def reaches_the_host(path, options):
        server.api.output(box, f"curl -s {options} http://api.test/{path}")
        return any(value in request for request in site.seen if request.startswith(f"/{path}"))

    with monkeypatch.context() as patch:
        patch.setattr(harness.server, "BERTH", Path(RELEASED, "berth"))
        server = make_server("--resolve=api.test=127.0.0.1", isolated=True)
        site = server.namespace.serve(Site, ("127.0.0.1", 80), Recorder)
        server.berth("secret", "set", "KEY", "--host", "api.test", "--plain-http", input=value)
        box = server.berth("create", "--secret", "KEY").stdout.strip()
        assert reaches_the_host("released", '-A "$KEY"')
    server.restart()

    for gateway in "old", "new":
        assert not reaches_the_host(f"{gateway}-agent", '-A "$KEY"')
        assert not reaches_the_host(f"{gateway}-query", '-G -d "q=$KEY"')
        assert reaches_the_host(f"{gateway}-bearer", '-H "Authorization: Bearer $KEY"')
        server.api.act(box, "suspend")
        server.api.act(box, "wake")
    log = server.berth("net", "log", box).stdout
    assert "/released" in log and "/new-bearer" in log and "gap" not in log
