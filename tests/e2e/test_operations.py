"""Backups, checks, logs, metrics, labels, and the files that people write."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading

import pytest
from harness import BERTH, REPOSITORY, wait_until
from harness.api import Api
from harness.sites import Authority, Handler, Site
from prometheus_client.parser import text_string_to_metric_families

KEY = "the-real-key-of-the-site"
COUNTER = "i=0; while :; do i=$((i + 1)); echo $i; echo $i >/data/n; sleep 0.05; done"


class Recorder(Handler):
    def do_GET(self):
        self.server.seen.append(self.headers["X-Key"])
        self.reply(b"ok")


def objects(backup):
    return {path.name: path.stat().st_mtime_ns for path in (backup / "objects").iterdir()}


def listing(backup):
    name = json.loads((backup / "backup.json").read_text())["list"]
    return json.loads((backup / "objects" / name).read_text())


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()  # it may be a link to the prepared home's
    path.write_bytes(content)


@pytest.mark.direct("it works on the one home")
def test_a_backup_under_load_restores_at_another_path(make_server, tmp_path):
    authority = Authority(tmp_path)
    flags = ["--resolve=api.test=127.0.0.1", "--upstream-ca", authority.certificate]
    old = make_server(*flags, isolated=True)
    certificate = authority.issue("api.test")
    site = old.namespace.serve(
        lambda *a: Site(*a, certificate=certificate), ("127.0.0.1", 443), Recorder
    )
    old.berth("secret", "set", "KEY", "--host", "api.test", "--header", "X-Key", input=KEY)
    old.berth("volume", "create", "data", "--size", 64)
    busy = old.berth("create", "--volume", "data:/data").stdout.strip()
    counter = old.api.command(busy, COUNTER, detach=True)["process_id"]
    asleep = old.api.create(secrets=["KEY"])
    call = 'until [ -e /go ]; do sleep 0.1; done; curl -sS -H "X-Key: $KEY" https://api.test/'
    old.api.command(asleep, call, detach=True)
    snapshot = old.api.snapshot(asleep)
    old.berth("suspend", asleep)

    stop, rounds = threading.Event(), []

    def churn():
        while not stop.is_set():
            (child,) = old.api.fork(snapshot)
            rounds.append(old.api.output(busy, "echo up"))
            old.api.delete(child)
        rounds.append("ended well")

    backup, load = old.scratch / "backup", threading.Thread(target=churn)
    load.start()
    try:
        old.berth("backup", backup)
        first, disk = objects(backup), f"node/sandboxes/{asleep[4:]}/disk"
        earlier = listing(backup)
        old.berth("backup", backup)
    finally:
        stop.set()
        load.join()
    assert rounds[-1] == "ended well" and len(rounds) > 2
    files, second = listing(backup), objects(backup)
    # A fork's disk can equal this one, and then rewrites its object.
    assert files[disk] == earlier[disk]
    kept = [files[path]["sum"] for path in files if path.startswith("node/assets/")]
    assert len(kept) > 3 and all(second[name] == first[name] for name in kept)
    assert first.keys() - second.keys() and not (old.home / "node/staged").exists()
    # The restore below shows that the next run has mended this.
    spoil(backup / "objects" / kept[0])
    old.berth("backup", backup)

    new = make_server(*flags, namespace=old.namespace, home="some/other place", start=False)
    assert "empty folder" in new.berth("restore", backup, local=True, check=False).stderr
    (new.home / "token").write_text(new.token[::-1])
    new.token = new.api.token = new.token[::-1]
    assert "another token" in new.start().berth("backup", backup, check=False).stderr
    new.shutdown()
    shutil.rmtree(new.home)
    damaged = backup / "objects" / files["node/secret.key"]["sum"]
    whole = damaged.read_bytes()
    spoil(damaged)
    refusal = new.berth("restore", backup, local=True, check=False)
    assert refusal.returncode and f"{damaged.name}, which holds node/secret.key" in refusal.stderr
    assert os.listdir(new.home) == ["serve.lock"]
    damaged.write_bytes(whole)

    new.berth("restore", backup, local=True)
    new.token = new.api.token = old.token
    new.start()
    assert new.api.sandbox(busy)["state"] == "suspended"
    new.berth("wake", asleep, busy)
    new.api.output(asleep, "touch /go")
    assert (
        new.berth(
            "logs",
            "-f",
            asleep,
            new.api.get(f"/v1/sandboxes/{asleep}/processes", all="true")["data"][0]["process_id"],
        ).stdout
        == "ok"
    )
    assert site.seen == [KEY]

    def counted():
        return new.berth("logs", busy, counter).stdout.split()

    restored = len(counted())
    numbers = wait_until(lambda: len(lines := counted()) > restored + 5 and lines)
    assert numbers == [str(n + 1) for n in range(len(numbers))]
    assert new.api.output(new.api.fork(snapshot)[0], "echo $((6 * 7))") == "42\n"
    assert new.berth("check").stdout == ""


@pytest.mark.direct("it works on the one home")
def test_a_backup_leaves_other_folders_alone(server, tmp_path):
    (tmp_path / "mine").touch()
    assert "choose an empty folder" in server.berth("backup", tmp_path, check=False).stderr
    assert os.listdir(tmp_path) == ["mine"]


@pytest.mark.direct("it works on the one home")
def test_check_names_what_is_damaged_and_repairs_bases(make_server):
    server = make_server()
    sandbox = server.api.create()
    damaged, missing = (server.api.snapshot(sandbox)[5:] for _ in range(2))
    node = server.home / "node"
    base = next(node.glob("bases/*"))
    asset = min(node.glob("assets/*"), key=lambda path: path.stat().st_size)
    for path in base / "state", node / "snapshots" / damaged / "state", asset:
        spoil(path)
    shutil.rmtree(node / "snapshots" / missing)

    ran = server.berth("check", "--repair", "--json", check=False)
    assert ran.returncode == 1 and not base.exists()
    assert {each["path"]: each["repaired"] for each in json.loads(ran.stdout)} == {
        f"node/assets/{asset.name}": False,
        f"node/bases/{base.name}": True,
        f"node/snapshots/{damaged}": False,
        f"node/snapshots/{missing}": False,
    }


@pytest.mark.direct("each replica has its own")
def test_metrics_and_the_audit_log(server, sandbox):
    def metrics():
        families = text_string_to_metric_families(server.api.checked("GET", "/metrics").text)
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    made = json.loads(server.berth("token", "create", "--json").stdout)
    before = metrics()
    Api(server.url, "wrong").request("GET", "/v1/sandboxes", headers={"X-Request-Id": "stranger"})
    Api(server.url, made["token"]).checked(
        "POST",
        f"/v1/sandboxes/{sandbox}:pause",
        headers={"X-Request-Id": "member", "Prefer": "wait"},
    )

    def entry(file, request):
        path = server.home / "control" / file
        lines = path.read_text().splitlines() if path.exists() else []
        return next(
            (each for each in map(json.loads, lines) if each["request_id"] == request), None
        )

    paused = wait_until(lambda: entry("audit.log", "member"))
    assert made["id"].endswith(paused["token"]) and paused["path"].endswith(":pause")
    assert wait_until(lambda: entry("refused.log", "stranger"))["status"] == 401
    assert made["token"] not in (server.home / "control/audit.log").read_text()
    after = metrics()
    for name in ("berth_sandboxes", "paused"), ("berth_requests_total", "401"):
        assert after[name] == before.get(name, 0) + 1


def test_system_logs_stay_text(server, sandbox):
    server.api.output(sandbox, r"printf '<0>marked \033[2J\n' >/dev/kmsg")
    text = wait_until(
        lambda: "marked" in (out := server.berth("logs", "--system", sandbox).stdout) and out
    )
    assert "\x1b" not in text


def test_labels_choose_what_is_listed_and_deleted(tidy):
    both, one = (tidy.berth("create", "-l", "run=7", "-l", f"n={n}").stdout for n in "ab")
    other = tidy.api.create()
    assert tidy.berth("ls", "-q", "-l", "run=7").stdout == one + both
    assert tidy.berth("ls", "-q", "-l", "run=7", "-l", "n=a", "--state", "running").stdout == both
    assert (
        tidy.berth("rm", check=False).returncode
        and tidy.berth("rm", "-l", "run", check=False).returncode
    )
    tidy.berth("rm", "-l", "run=7")
    assert [each["id"] for each in tidy.api.sandboxes()] == [other]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff\r\n", " \r\n\r\n")])
def test_files_as_people_save_them(tidy, tmp_path, start, end):
    def save(name, *lines):
        (tmp_path / name).write_bytes((start + end.join(lines) + end).encode())
        return tmp_path / name

    env = save("env", "A=1 # one", "# a comment", 'export B = "é $A=2 "', "C=", "D=file")
    policy = save(
        "policy", '{"egress": {"default_action": "deny",', '"allow": [{"domain": "a.test"}]}}'
    )
    sandbox = tidy.berth(
        "create", "--env-file", env, "-e", "D=flag", "--policy", policy
    ).stdout.strip()
    assert tidy.api.output(sandbox, 'echo "$A|$B|${C-unset}|$D"') == "1|é $A=2 ||flag\n"
    assert "a.test" in json.dumps(tidy.api.get(f"/v1/sandboxes/{sandbox}/network-policy"))

    line = f"line {4 if start else 2}"
    tidy.berth("config", "check", save("conf", "pool = 3", "vmm = qemu"))
    for bad in "pol = 3", "pool = many":
        assert (
            line in tidy.berth("config", "check", save("conf", "cpus = 1", bad), check=False).stderr
        )
    refusal = tidy.berth(
        "create", "--env-file", save("env", "A=1", 'B="private'), check=False
    ).stderr
    assert line in refusal and "private" not in refusal


@pytest.mark.parametrize(
    "count", [40, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
def test_the_example_harness_survives_a_restart(make_server, count):
    server = make_server()
    command = [sys.executable, REPOSITORY / "examples/many-tasks/tasks.py", str(count)]
    with subprocess.Popen(
        command, env=server.environment(), stdout=subprocess.PIPE, text=True
    ) as run:
        lines = [run.stdout.readline() for _ in range(count // 4)]
        server.restart()
        lines += run.stdout.readlines()
    assert run.returncode == 0
    assert sorted(lines) == sorted(f"{n} {n * n} 1\n" for n in range(count))
    assert not server.api.sandboxes() and not server.find("node/sandboxes/*")


@pytest.mark.slow
@pytest.mark.direct("it shuts down and backs up the one home")
def test_every_command_in_the_manual_runs(make_server, tmp_path):
    server = make_server()
    server.berth("create", "--name", "box")
    (tmp_path / "task.env").write_text("MODE=test\n")
    (tmp_path / "policy.json").write_text(json.dumps({"egress": {"default_action": "deny"}}))
    env = server.environment(local=True)
    env["PATH"] = f"{BERTH.parent}:{env['PATH']}"

    page = (REPOSITORY / "docs/operations.md").read_text()
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    assert len(lines) > 10
    for line in lines:
        here = re.sub(r"/mnt/backups|/srv", str(tmp_path), line)
        done = subprocess.run(here, shell=True, cwd=tmp_path, env=env, capture_output=True)
        assert done.returncode == 0, (line, done.stdout, done.stderr)
    assert (tmp_path / "new-home/control/berth.db").exists()
    assert not server.api.sandboxes()
