"""diff, and reading from snapshots."""

import json
import subprocess

import pytest
from harness import wait_until

BEFORE = r"""
mkdir -p /w/gone/deep /w/kept /w/swap; cd /w
seq 1 100 > edited; echo same > touched; echo a > gone/deep/f; echo 1 > mode; echo x > swap/f
printf 'no end' > tail; ln -s one link; echo 1234 > forged; printf '\0\1' > binary
"""
CHANGES = r"""
cd /w; sed -i s/^50$/fifty/ edited; touch touched; rm -r gone swap; echo file > swap; chmod +x mode
printf 'new end' > tail; ln -sfn two link; printf 'a\nb' > 'sp ace'; : > empty
echo odd > "$(printf 'line\nbreak')"
cp -p forged /tmp/times; echo 4321 > forged; touch -r /tmp/times forged; rm /tmp/times
"""


@pytest.fixture(scope="module")
def pair(server):
    """A snapshot, and its sandbox after CHANGES."""
    box = server.api.create(name="reviewed")
    server.api.output(box, BEFORE)
    snapshot = server.api.snapshot(box, name="before")
    server.api.output(box, CHANGES)
    yield snapshot, box
    server.api.clear()


def changes(server, *arguments):
    listed = json.loads(server.berth("diff", "--json", *arguments).stdout)
    return [(change["change"], change["path"]) for change in listed]


def test_diff_lists_what_changed_and_not_what_was_only_touched(server, pair):
    assert changes(server, *pair) == [
        ("changed", "/w/edited"),
        ("added", "/w/empty"),
        ("changed", "/w/forged"),
        ("deleted", "/w/gone"),
        ("deleted", "/w/gone/deep"),
        ("deleted", "/w/gone/deep/f"),
        ("added", "/w/line\nbreak"),
        ("changed", "/w/link"),
        ("changed", "/w/mode"),
        ("added", "/w/sp ace"),
        ("changed", "/w/swap"),
        ("deleted", "/w/swap/f"),
        ("changed", "/w/tail"),
    ]
    assert "added    /w/line?break\n" in server.berth("diff", "reviewed@before", "reviewed").stdout


def test_the_patch_turns_one_side_into_the_other(server, pair, tmp_path):
    for side, folder in zip(pair, ("old", "new"), strict=True):
        (tmp_path / folder).mkdir()
        server.berth("cp", f"{side}:/w", tmp_path / folder)
    patch = server.berth("diff", "--patch", *pair, text=False).stdout

    subprocess.run(["git", "apply"], cwd=tmp_path / "old", input=patch, check=True)

    subprocess.run(
        ["git", "diff", "--no-index", "--exit-code", "old", "new"], cwd=tmp_path, check=True
    )
    assert b"-50\n+fifty\n" in patch


def test_diff_can_be_held_to_a_path(server, pair):
    assert changes(server, "--path", "/w/gone/deep/", *pair) == [
        ("deleted", "/w/gone/deep"),
        ("deleted", "/w/gone/deep/f"),
    ]
    assert changes(server, "--path", "/usr/bin", *pair) == []
    missing = server.berth("diff", "--path", "/w/typo", *pair, check=False)
    assert missing.returncode == 125 and "/w/typo" in missing.stderr


def test_diff_goes_against_the_origin_and_wakes_nothing(server, pair, make_sandbox):
    api = server.api
    assert changes(server, make_sandbox()) == []
    (child,) = api.fork(pair[0])
    api.output(child, r"printf '\0\2' > /w/binary; rm /etc/issue; mv /etc/skel /etc/moved")
    api.act(child, "suspend")

    found = changes(server, child)

    assert {("changed", "/w/binary"), ("deleted", "/etc/issue")} < set(found)
    assert {("deleted", "/etc/skel/.bashrc"), ("added", "/etc/moved/.bashrc")} < set(found)
    assert ("added", "/w/edited") in set(changes(server, "--template", child)) - set(found)
    assert (
        "Binary files a/w/binary and b/w/binary differ" in server.berth("diff", "-p", child).stdout
    )
    assert api.sandbox(child)["state"] == "suspended"


def test_cp_from_a_snapshot_undoes_one_file(server, pair):
    (child,) = server.api.fork(pair[1])
    server.berth("cp", "before:/w/tail", f"{child}:/w")
    assert changes(server, child) == [("changed", "/w/tail")]
    assert server.api.output(child, "cat /w/tail") == "no end"

    assert server.berth("cp", "before:/w/empty", "-", check=False).returncode == 125
    assert server.berth("cp", "/etc/hostname", "before:/x", check=False).returncode == 125
    wait_until(lambda: not server.find("node/pool/*"), "the helpers to end")
