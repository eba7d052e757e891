"""What `berth diff` and `berth rm` make of a working folder, and who may look."""

import json
import os
import signal

import pytest
from harness import wait_until
from harness.vm import proc_of


def test_diff_shows_the_sandboxs_work_alone(repository):
    repository.create()
    repository.sh("echo pushed >c")
    repository.berth("push")
    repository.inside("echo v2 >b; git commit -qam two; mkdir .venv; echo 1 >/etc/made")
    repository.berth("pull")
    # Its size and its time of modification stay, and its time of change nearly does.
    repository.inside(
        """t=$(stat -c %y a); c=$(stat -c %z a); n=$(date +%s); date -s "$c" >/dev/null
        printf X | dd of=a conv=notrunc 2>/dev/null; touch -d "$t" a; date -s @$n >/dev/null"""
    )
    assert repository.changes("diff", "box") == {
        "/etc/made": "added",
        "/workspace/a": "changed",
        "/workspace/b": "changed",
    }
    repository.berth("stop", "box")
    patch = repository.berth("diff", "--patch", "--path", "/workspace/b", "box").stdout
    assert patch.endswith("--- a/workspace/b\n+++ b/workspace/b\n@@ -1 +1 @@\n-v1\n+v2\n")


@pytest.mark.direct("it reads the one audit log")
def test_a_narrow_token_can_do_no_more_than_elsewhere(repository):
    box = repository.berth("create", "--name", "box", "--workspace", ".").stdout.strip()
    repository.inside("echo v2 >b")
    assert f"{box}/workspace" in (repository.server.home / "control/audit.log").read_text()
    repository.write({"c": "new\n"})
    made = json.loads(repository.berth("token", "create", "--json", "--read-only").stdout)
    env = {"BERTH_TOKEN": made["token"]}
    assert repository.berth("diff", "box", env=env).stdout == "changed  /workspace/b\n"
    assert "read-only" in repository.berth("push", env=env, check=False).stderr
    repository.inside("test ! -e c")

    made = json.loads(repository.berth("token", "create", "--json", "--sandbox", "box").stdout)
    repository.berth("suspend", "box")
    done = repository.berth("pull", "box", env={"BERTH_TOKEN": made["token"]}, check=False)
    assert "needs that running" in done.stderr and repository.read("b") == "v1\n"


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_rm_refuses_work_that_was_never_pulled(repository, state):
    for name in ("idle", "edits", "commits"):
        repository.create(name=name)
    repository.inside("mkdir .venv; touch .venv/x b", "idle")
    repository.inside("echo v2 >b", "edits")
    repository.inside("git commit -q --allow-empty -m work", "commits")
    if state == "stopped":
        repository.berth("stop", "idle", "edits", "commits")

    said = repository.refusal("rm", "idle", "edits", "commits")
    assert "never pulled (b)" in said and "never pulled (commits)" in said and "--force" in said
    assert {box["name"] for box in repository.server.api.sandboxes()} == {"edits", "commits"}
    repository.berth("pull", "commits")
    repository.berth("rm", "commits")
    repository.berth("rm", "--force", "edits")
    assert repository.server.api.sandboxes() == []


@pytest.mark.slow
@pytest.mark.direct("it stops the VMM's process")
def test_rm_deletes_a_sandbox_that_hangs(repository):
    for name in ("guest", "vmm"):
        repository.create(name=name)
    boxes = {box["name"]: box["id"] for box in repository.server.api.sandboxes()}
    # The kernel stops for good, and the VM runs on.
    crash = "echo 0 >/proc/sys/kernel/panic; sleep 1; echo c >/proc/sysrq-trigger"
    repository.berth("exec", "-d", "guest", "--", "sh", "-c", crash)
    wait_until(lambda: "Kernel panic" in repository.berth("logs", "--system", "guest").stdout)
    repository.berth("rm", "guest")

    os.kill(int(proc_of(repository.server.folder(boxes["vmm"])).name), signal.SIGSTOP)
    assert "could not be checked" in repository.refusal("rm", "vmm")
    repository.berth("rm", "--force", "vmm")
    assert repository.server.api.sandboxes() == []
