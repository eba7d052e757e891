"""E2B's published SDKs, unpatched, with nothing but `berth env`."""

import asyncio
import functools
import json

import pytest
import requests
from e2b import (
    AsyncSandbox,
    CommandExitException,
    NotFoundException,
    PtySize,
    Sandbox,
    SandboxException,
    SandboxQuery,
    Secret,
    Template,
    TimeoutException,
    Volume,
)
from harness import wait_until
from harness.e2b import as_client_of, run_javascript
from harness.sites import Handler, Site


class Echo(Handler):
    def do_GET(self):
        self.server.seen.append(self.headers["X-Key"])
        self.reply(b"hello")


@pytest.fixture(scope="module")
def server(e2b_server):
    return e2b_server


@pytest.fixture(autouse=True)
def environment(tidy, monkeypatch):
    with as_client_of(tidy, monkeypatch):
        yield


def test_javascript():
    run_javascript("sandbox")


def test_commands_and_terminals():
    box = Sandbox.create(envs={"WORD": "é"})
    assert box.commands.run("echo $WORD $(whoami) $PWD").stdout == "é user /home/user\n"
    assert box.commands.run("id -u; echo $A >&2", user="root", envs={"A": "b"}).stderr == "b\n"
    with pytest.raises(CommandExitException) as failure:
        box.commands.run("exit 3")
    assert failure.value.exit_code == 3
    with pytest.raises(TimeoutException):
        box.commands.run("sleep 30", timeout=1)

    reader = box.commands.run("head -n 1", background=True, stdin=True)
    assert reader.pid in [each.pid for each in box.commands.list()]
    reader.disconnect()
    again = box.commands.connect(reader.pid)
    box.commands.send_stdin(reader.pid, "line\n")
    assert again.wait().stdout == "line\n"
    assert not box.commands.kill(reader.pid)

    terminal, screen = box.pty.create(PtySize(rows=5, cols=50)), []
    box.pty.resize(terminal.pid, PtySize(rows=17, cols=91))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=screen.append)
    assert b"17 91" in b"".join(screen)


def test_files():
    box = Sandbox.create()
    assert box.files.make_dir("work") and not box.files.make_dir("work")
    watch = box.files.watch_dir("work")
    box.files.write_files([{"path": f"work/{n} é", "data": bytes([n, 255])} for n in (0, 1)])
    assert wait_until(watch.get_new_events)[0].name == "0 é"
    watch.stop()
    assert [(each.name, each.size, each.owner) for each in box.files.list("work")] == [
        ("0 é", 2, "user"),
        ("1 é", 2, "user"),
    ]
    box.files.rename("work/1 é", "moved")
    assert box.files.read("moved", format="bytes") == b"\1\xff"
    url = box.download_url("moved", use_signature_expiration=60)
    assert requests.get(url).content == b"\1\xff"
    assert requests.get(url.replace("moved", "other")).status_code == 401
    box.files.remove("moved")
    with pytest.raises(NotFoundException):
        box.files.read("moved")


def test_lifecycle_snapshots_and_forks():
    box = Sandbox.create(metadata={"task": "a b"}, timeout=600)
    sleeper = box.commands.run("sleep 1000", background=True)
    assert box.get_metrics()[0].mem_total > 0
    watch = box.files.watch_dir("/tmp")
    box.pause()
    watch.stop()
    listed = Sandbox.list(SandboxQuery(metadata={"task": "a b"})).next_items()
    assert [(each.sandbox_id, each.state) for each in listed] == [(box.sandbox_id, "paused")]
    box = Sandbox.connect(box.sandbox_id)
    snapshot = box.create_snapshot()
    for copy in Sandbox.create(snapshot.snapshot_id), box.fork()[0]:
        copy.commands.run(f"kill -0 {sleeper.pid}")
        assert copy.kill()
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    box.set_timeout(1)
    wait_until(lambda: not box.is_running(), "the timeout")


def test_async():
    async def main():
        box = await AsyncSandbox.create()
        events, lines = asyncio.Queue(), []
        watch = await box.files.watch_dir("/tmp", events.put_nowait)
        await box.files.write("/tmp/note", "text")
        assert (await asyncio.wait_for(events.get(), 60)).name == "note"
        await watch.stop()
        await asyncio.gather(
            *(box.commands.run(f"echo {n}", on_stdout=lines.append) for n in range(4))
        )
        assert sorted(lines) == ["0\n", "1\n", "2\n", "3\n"]
        await box.pause()
        box = await AsyncSandbox.connect(box.sandbox_id)
        assert await box.files.read("/tmp/note") == "text"
        assert await box.kill() and not await box.is_running()

    asyncio.run(main())


def test_network_rules_and_secrets(server):
    secure = functools.partial(Site, certificate=server.authority.issue("api.test"))
    site = server.namespace.serve(secure, ("127.0.0.1", 443), Echo)
    Secret.create("api-key", "the-real-api-key")
    headers = {"X-Key": f"Bearer {Secret.fill('api-key')}"}
    box = Sandbox.create(network={"rules": {"api.test": [{"transform": {"headers": headers}}]}})
    assert box.commands.run("curl -sS https://api.test/").stdout == "hello"
    assert site.seen == ["Bearer the-real-api-key"]
    box.update_network({"deny_out": ["0.0.0.0/0"]})
    with pytest.raises(CommandExitException):
        box.commands.run("curl -sS https://api.test/")
    assert Secret.destroy("api-key")
    with pytest.raises(SandboxException, match="egressProxy"):
        Sandbox.create(network={"egress_proxy": {"address": "proxy.test:1080"}})


def test_port_hosts(server):
    box = Sandbox.create(network={"allow_public_traffic": False})
    box.commands.run("echo page >index.html; python3 -m http.server 8000", background=True)

    def get(**headers):
        return requests.get(server.url, headers={"Host": box.get_host(8000), **headers})

    token = {"e2b-traffic-access-token": box.traffic_access_token}
    wait_until(lambda: get(**token).text == "page\n", "the page")
    assert get().status_code in (401, 403)


def test_the_interpreters_contexts_need_a_token_though_ports_are_public(server):
    box = Sandbox.create()

    def status(path, **headers):
        headers["Host"] = box.get_host(49999)
        return requests.get(server.url + path, headers=headers).status_code

    token = {"e2b-traffic-access-token": box.traffic_access_token}
    # Nothing listens there, so 502 is for a request that was let in.
    assert (status("/contexts"), status("/contexts", **token)) == (403, 502)
    assert status("/execute", **token) == 403


def test_a_fork_keeps_a_port_closed(server):
    box = Sandbox.create()
    server.berth("port", box.sandbox_id, 8000, "--close")
    copy = box.fork()[0]
    for port, status in (8000, 401), (8001, 502):
        assert requests.get(server.url, headers={"Host": copy.get_host(port)}).status_code == status


def test_a_link_in_a_volume_leads_nowhere_else():
    volume = Volume.create("linked")
    box = Sandbox.create(volume_mounts={"/mnt/linked": volume})
    links = "ln -s /etc absolute; ln -s ../../etc relative; echo inside >file; ln -s /file own"
    box.commands.run(links, cwd="/mnt/linked")
    for link in "absolute", "relative":
        for action in (
            lambda path: volume.read_file(f"{path}/shadow"),
            lambda path: volume.write_file(f"{path}/planted", "x"),
            lambda path: volume.update_metadata(f"{path}/shadow", mode=0o666),
        ):
            with pytest.raises(Exception, match=r"not found|No such file"):
                action(f"/{link}")
    assert volume.read_file("/own") == "inside\n"
    assert volume.update_metadata("/file", uid=7, mode=0o600).uid == 7
    shown = box.commands.run("stat -c %a /etc/shadow /mnt/linked/file; ls /etc/planted || true")
    assert shown.stdout.split() == ["640", "600"]


def test_volumes():
    volume = Volume.create("shared")
    volume.write_file("/note", "from outside")
    box = Sandbox.create(volume_mounts={"/mnt/shared": volume})
    box.commands.run("cd /mnt/shared; tr a-z A-Z <note >reply")
    assert volume.read_file("/reply") == "FROM OUTSIDE"
    box.kill()
    with pytest.raises(Exception, match="not all of it"):
        volume.remove("/")
    assert {"note", "reply"} <= {each.name for each in volume.list("/")}
    assert Volume.destroy(volume.volume_id)


def test_a_template_build(tmp_path):
    (tmp_path / "note").write_text("copied")
    template = (
        Template(file_context_path=tmp_path).from_template("base").copy("note", "/home/user/")
    )
    template = template.run_cmd("echo built >/home/user/made; echo said once").set_start_cmd(
        "touch /tmp/up; sleep 1000", "test -e /tmp/up"
    )
    lines = []
    Template.build(template, "mine", cpu_count=1, memory_mb=512, on_build_logs=lines.append)
    assert [line.message for line in lines].count("said once") == 1
    assert Sandbox.create("mine").commands.run("cat note made /tmp/up").stdout == "copiedbuilt\n"


def test_a_build_that_waits_outlasts_a_restart_and_one_that_runs_fails(server):
    api = server.api
    waiting, running = (api.post("/v3/templates", {"name": name})["buildID"] for name in "ab")

    def start(name, build, command):
        recipe = {"fromTemplate": "base", "steps": [{"type": "RUN", "args": [command]}]}
        api.post(f"/v2/templates/{name}/builds/{build}", recipe)

    def await_status(name, build, wanted):
        path = f"/templates/{name}/builds/{build}/status"
        return wait_until(lambda: wanted in json.dumps(now := api.get(path)) and now, wanted, 120)

    start("b", running, "echo so $((1 + 1)) far; sleep 600")
    await_status("b", running, "so 2 far")
    server.restart()
    failed = await_status("b", running, '"status": "error"')
    # Which advice it is depends on whether the node or the API ends first.
    assert failed["reason"]["message"].endswith(("; build again", "; try again"))
    assert "so 2 far" in [entry["message"] for entry in failed["logEntries"]]
    start("a", waiting, "true")
    await_status("a", waiting, '"status": "ready"')
    server.berth("template", "rm", "a")


def test_each_dialect_drives_the_others_sandboxes(server):
    native = server.api.create()
    (seen,) = Sandbox.list().next_items()
    Sandbox.connect(seen.sandbox_id).files.write("/tmp/note", "from E2B")
    assert server.api.output(native, "cat /tmp/note") == "from E2B"
    server.api.delete(native)

    box = Sandbox.create()
    (seen,) = json.loads(server.berth("ls", "--json").stdout)
    server.berth("exec", box.sandbox_id, "touch", "/tmp/native")
    assert box.files.exists("/tmp/native")
    server.api.delete(seen["id"])
    assert not box.is_running()
