"""A home that the last release has used, with its agents and keepers still at work."""

from pathlib import Path

import harness.server
import pytest
from harness import VMM
from harness.settings import RELEASED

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
