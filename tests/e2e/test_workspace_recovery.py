"""Pushes and pulls that are cut short, and VMs that are lost."""

import os
import signal
import struct
import subprocess

import pytest
from harness import wait_until


def test_a_lost_vm_costs_no_file(project):
    project.write({f"f{number}": f"uncommitted {number}\n" for number in range(3)})
    before = project.tree()
    project.create()
    project.berth("stop", "--kill", "box")
    project.berth("start", "box")
    assert project.changes("pull") == {} and project.inside("cat f0") == before["f0"]

    # This is how a file is left whose new content had not reached the disk.
    project.inside(": >f1; sync")
    project.berth("stop", "--kill", "box")
    project.berth("start", "box")
    project.inside(": >f2")
    assert project.changes("pull", code=1) == {"f1": "conflict", "f2": "changed"}
    assert project.tree() == before
    project.berth("pull", "--keep-local")
    assert project.tree() == {**before, "f2": ""}


def test_a_cut_copy_is_not_taken_for_deletions_and_a_push_completes_it(project):
    for number in range(300):
        (project / f"f{number}").write_bytes(os.urandom(50_000).hex().encode())
    before = project.tree()
    client = project.server.spawn("create", "--name", "box", "--workspace", project.folder)
    has_begun = ("exec", "box", "--", "sh", "-c", "ls /workspace | grep -q .")
    wait_until(lambda: project.berth(*has_begun, check=False).returncode == 0, "the first file")
    client.kill()
    assert client.wait() == -signal.SIGKILL, "the copy ended before it could be cut"

    assert "berth push box" in project.refusal("pull", "--delete", "box")
    assert project.tree() == before
    project.berth("push", "box")
    assert project.inside("ls | wc -l") == "300\n"
    assert project.changes("pull", "--delete", "box") == {}


def test_a_cut_push_is_not_taken_for_the_sandboxs_work(project):
    names = [f"f{number:03}" for number in range(300)]
    project.write(dict.fromkeys(names, "1\n"))
    project.create()
    project.write({name: os.urandom(50_000).hex() for name in names})
    client = project.server.spawn("push", "box")
    wait_until(lambda: project.inside("head -c 2 f000") != "1\n", "the first file")
    client.kill()
    assert client.wait() == -signal.SIGKILL, "the push ended before it could be cut"

    project.write(dict.fromkeys(names, "1\n"))
    assert project.changes("pull") == {}
    project.berth("push")
    assert project.inside("cat f* | uniq") == "1\n"


def test_a_request_that_is_overtaken_changes_nothing_more(project):
    def put(name):
        return struct.pack(">HBIQQQ", len(name), 6, 0o100644, 0, 0, 0) + name

    def slow_push():
        yield put(b"early")
        wait_until(lambda: "early" in project.inside("ls"), "the first file")
        assert project.changes("pull") == {"early": "added"}
        yield put(b"late")

    project.write({"a": "1\n"})
    box = project.berth("create", "--name", "box", "--workspace", ".").stdout.strip()
    reply = project.server.api.request("POST", f"/v1/sandboxes/{box}/workspace", data=slow_push())
    assert project.inside("ls") == "a\nearly\n" and "a later request" in reply.text


@pytest.mark.parametrize("ending", ["pull", "undo"])
def test_a_pull_that_is_killed_can_be_finished_or_undone(project, ending):
    names = [f"f{number:04}" for number in range(1500)]
    project.write(dict.fromkeys(names, "old\n"))
    project.create()
    project.inside("for f in f*; do echo new >$f; done")
    client = project.server.spawn("pull", "box", stdout=subprocess.DEVNULL)
    while project.read(names[0]) == "old\n":
        assert client.poll() is None
    client.kill()
    client.wait()
    assert set(project.tree().values()) >= {"old\n", "new\n"}, "it ended before it was killed"

    assert "cut short" in project.refusal("push")
    project.berth("pull", *(["--undo"] if ending == "undo" else []))
    assert project.tree() == dict.fromkeys(names, "old\n" if ending == "undo" else "new\n")
