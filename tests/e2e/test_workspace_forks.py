"""Pulls from forks and siblings, and after a rollback."""

import json

import pytest
from harness.workspace import FORTY_LINES, ends


@pytest.mark.parametrize("state", ["running", "suspended"])
def test_a_fork_can_take_back_what_was_pulled_from_its_parent(project, state):
    project.write({"a": "v1\n"})
    project.create()
    project.inside("echo BUG >a")
    if state == "suspended":
        project.berth("suspend", "box")
    assert project.changes("pull") == {"a": "changed"}
    assert json.loads(project.berth("inspect", "box").stdout)["state"] == state
    project.berth("fork", "--name", "fork", "box")
    project.inside("echo v1 >a", "fork")
    project.berth("pull", "fork")
    assert project.read("a") == "v1\n"


def test_a_rollback_takes_back_the_sandboxs_work_and_none_of_the_users(repository):
    repository.create()
    repository.berth("snapshot", "--name", "early", "box")
    repository.inside("sed -i 40s/.*/agent/ a")
    repository.berth("pull")
    repository.sh("sed -i 1s/.*/host/ a; echo v2 >b; echo new >c")
    repository.berth("push")
    repository.berth("rollback", "box", "early")

    assert repository.changes("pull", "--delete") == {"a": "merged"}
    assert ends(repository.read("a")) == ("host", "40") and repository.read("b") == "v2\n"
    assert repository.changes("push") == {"a": "changed", "b": "changed", "c": "added"}


def test_siblings_merge_or_take_each_others_place(repository):
    repository.create()
    repository.berth("fork", "-n", "2", "--name", "try", "box")
    repository.inside("sed -i 1s/.*/one/ a; echo 1 >one; git add -A; git commit -qm 1", "try-1")
    repository.inside("sed -i 40s/.*/two/ a; echo 2 >two", "try-2")
    start = repository.tree()
    one = {**start, "a": FORTY_LINES.replace("1\n", "one\n", 1), "one": "1\n"}
    two = {**start, "a": FORTY_LINES.replace("40\n", "two\n"), "two": "2\n"}

    repository.berth("pull", "try-1")
    repository.berth("pull", "try-2")
    assert repository.tree() == {**one, **two, "a": one["a"].replace("40\n", "two\n")}
    repository.berth("pull", "--undo")
    for box, expected in (("try-2", two), ("try-1", one), ("try-2", two)):
        repository.berth("pull", "--instead", box)
        assert repository.tree() == expected
    assert repository.sh("git status --short") == " M a\n?? two\n"


def test_an_added_file_is_lacking_if_a_sibling_replaced_it_and_not_if_the_user_edits_it(repository):
    repository.create()
    repository.berth("fork", "--name", "other", "box")
    for box in ("box", "other"):
        repository.inside(f"echo {box} >new", box)
    repository.berth("pull", "box")
    repository.berth("pull", "--instead", "other")
    assert repository.changes("pull", "box") == {"new": "lacking"}
    repository.write({"new": "edited\n"})
    assert repository.changes("pull", "other") == {}


def test_instead_takes_back_all_that_was_merged_and_can_be_undone(repository):
    repository.create()
    repository.berth("fork", "-n", "3", "--name", "try", "box")
    for number, line in ((1, 1), (2, 20), (3, 40)):
        repository.inside(f"sed -i {line}s/.*/try/ a", f"try-{number}")
    repository.berth("pull", "try-1")
    repository.berth("pull", "try-2")
    both = repository.read("a")

    for _ in range(2):
        repository.berth("pull", "--instead", "try-3")
        assert repository.read("a") == FORTY_LINES.replace("40\n", "try\n")
        repository.berth("pull", "--undo")
        assert repository.read("a") == both
    repository.berth("pull", "try-3")
    assert repository.read("a") == both.replace("40\n", "try\n")
    assert "no paths" in repository.refusal("pull", "--instead", "try-1", "a")


def test_a_push_between_two_pulls_hides_neither_from_a_rollback_or_an_undo(repository):
    repository.create()
    repository.berth("snapshot", "--name", "early", "box")
    repository.inside("sed -i 40s/.*/agent/ a")
    repository.berth("pull")
    repository.sh("sed -i 1s/.*/host/ a")
    repository.berth("push")
    repository.berth("pull", "--undo")
    assert ends(repository.read("a")) == ("host", "40")
    assert "never pulled (a)" in repository.refusal("rm", "box")
    assert repository.changes("pull") == {"a": "changed"}

    repository.inside("sed -i 20s/.*/more/ a")
    repository.berth("pull")
    repository.berth("rollback", "box", "early")
    repository.berth("pull")
    assert repository.read("a") == FORTY_LINES.replace("1\n", "host\n", 1)
