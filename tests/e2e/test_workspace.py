"""A working folder's files: what goes in, and pulls and pushes that lose nothing."""

import hashlib
import json
import os
import pty
import signal
import struct
import subprocess
import urllib.parse
import uuid

import pytest
from harness import wait_until
from harness.vm import proc_of
from harness.workspace import FORTY_LINES, GIT_ENV, Project

ODD_NAME = os.fsdecode(b"caf\xe9")


def ends(text):
    lines = text.split()
    return lines[0], lines[-1]


def test_a_plain_folder_goes_in_whole_and_its_changes_come_back(project):
    project.write({"src/main.c": "old\n", "src/old.c": "old\n", "notes": "mine\n", ".env": "A=1\n"})
    (project / "notes").chmod(0o600)
    (project / "empty").mkdir()
    said = project.berth(
        *("run", "--name", "box", "--workspace", ".", "--", "sh", "-ec"),
        r"""test -d empty; test -s .env; test "$(stat -c %a notes)" = 600
        echo fixed >src/main.c; rm src/old.c; echo more >>notes; ln -s src link
        mkdir -p new/deep new/empty; echo '#!' >new/deep/run; chmod +x new/deep/run
        echo odd >"$(printf 'caf\351')"; mkfifo pipe""",
    ).stderr
    assert "sent 4 files" in said and "berth pull" in said
    project.write({"mine": "mine\n"})
    before = project.tree()

    shown = project.berth("pull", "--dry-run", cwd=project / "src").stdout
    assert project.tree() == before
    assert project.berth("pull").stdout == shown
    assert {"changed  src/main.c", "kept     src/old.c", "added    new/deep/run"} < set(
        shown.splitlines()
    )
    after = {
        **before,
        "src/main.c": "fixed\n",
        "notes": "mine\nmore\n",
        "new/deep/run": "#!\n",
        "link": "src",
        ODD_NAME: "odd\n",
    }
    assert project.tree() == after
    assert os.access(project / "new/deep/run", os.X_OK) and (project / "new/empty").is_dir()
    assert (project / "notes").stat().st_mode & 0o777 == 0o600

    assert project.changes("pull", "--delete", "box") == {"src/old.c": "deleted"}
    assert not (project / "src/old.c").exists()
    for expected in (after, before):
        project.berth("pull", "--undo")
        assert project.tree() == expected
    assert not (project / "new").exists()
    assert "left to undo" in project.refusal("pull", "--undo")


def test_ignored_files_and_credentials_stay_out(repository):
    repository.write({".env": "KEY=made-up-1\n", ".venv/x": "made-up-2\n", "notes": "new\n"})
    repository.write({".venv/tracked": "forced\n", "own": "made-up-3\n"})
    repository.sh(
        """git add -f .venv/tracked; echo own >>.git/info/exclude
        git stash -qa; git stash apply -q --index
        git remote add origin https://me:made-up-4@git.example.test/r.git
        git remote add other 'https://made-up-5@git.example.test/r.git?token=made-up-6'
        git config http.extraHeader 'Authorization: made-up-7'
        git config credential.helper '!echo made-up-8'
        mkdir -p .git/hooks; echo made-up-9 >.git/hooks/pre-commit"""
    )
    said = repository.create()
    assert "sent 5 files" in said and "history" in said
    assert all(name in said.split("left out")[1] for name in (".env", ".venv/x", "own"))

    search = "{ grep -r made-up- .; git cat-file --batch-all-objects --batch | grep -a made-up-; }"
    assert repository.inside(f"{search} || :") == ""
    assert repository.inside(
        "git log --format=%s; git status --short; git remote get-url origin; git config user.email"
    ).splitlines() == [
        "first",
        "A  .venv/tracked",
        "?? notes",
        "https://git.example.test/r.git",
        "tester@example.test",
    ]


def test_include_and_exclude_change_the_choice(repository):
    repository.write({".env": "A=1\n", ".venv/keep/x": "", ".venv/no": "", "logs/x.log": ""})
    repository.create(
        *("--include", ".env", "--include", ".venv/keep", "--exclude", "*.log", "--exclude", "b")
    )
    found = repository.inside("find . -name .git -prune -o -type f -print; git status --short")
    assert sorted(found.split()) == ["./.env", "./.gitignore", "./.venv/keep/x", "./a"]

    repository.inside("echo B=2 >.env; echo new >b; echo new >y.log")
    assert repository.changes("pull") == {}
    assert repository.changes("pull", "--include", ".env") == {".env": "changed"}
    assert repository.changes("push", "--include", ".venv/no") == {".venv/no": "added"}
    assert "--workspace" in repository.refusal("create", "--include", "x")
    assert "../x" in repository.refusal("create", "--workspace", ".", "--exclude", "../x")


def test_a_folder_within_a_repository_obeys_it_and_gets_no_history(repository):
    repository.write({"part/code": "1\n", "part/more": "", "part/.env": "A=1\n"})
    repository.sh("git add part/code")
    part = Project(repository.server, repository / "part")
    home = {"BERTH_HOME": str(part / "home")}
    said = part.berth("create", "--name", "box", "--workspace", ".", env=home).stderr
    assert "history was not sent" in said
    assert part.inside("ls -A; rm code") == "code\nmore\n"
    assert part.berth("pull", env=home).stdout == "deleted  code\n"


def test_any_user_can_work_there_and_commands_start_there(repository):
    script = "pwd; echo $0 >>b; mkdir $0; echo >$0/new; git add -A; git commit -qm $0"
    repository.create()
    for user in ("root", "user", "root"):
        name = f"{user}{uuid.uuid4().hex[:4]}"
        done = repository.berth("exec", "-u", user, "box", "--", "sh", "-ec", script, name)
        assert done.stdout == "/workspace\n"
    own = repository.berth(
        *("run", "-u", "user", "--workspace", ".", "--", "sh", "-ec"),
        f"{script}; stat -c %U . a .git/HEAD",
        "user",
    )
    assert own.stdout.split() == ["/workspace", "user", "user", "user"]

    repository.berth("stop", "box")
    repository.berth("start", "box")
    assert repository.inside("pwd") == "/workspace\n"


def test_a_pull_deletes_only_what_git_can_restore_and_leaves_ignored_files(repository):
    repository.write({".env": "KEY=1\n", ".venv/python": "mine\n", "notes": "notes\n"})
    repository.write({"edited": "1\n", "sub/gone": "1\n"})
    repository.sh("git add edited sub; git commit -qm more; echo 2 >edited; mkdir logs")
    repository.create()
    repository.inside(
        """git clean -fdxq; rm -r edited sub; echo v2 >b
        mkdir -p .venv web/node_modules; echo theirs | tee .venv/python .env web/node_modules/x
        echo node_modules >web/.gitignore"""
    )
    before = repository.tree()

    done = repository.berth("pull")
    assert done.stdout.splitlines() == [
        "changed  b",
        "kept     edited",
        "kept     notes",
        "deleted  sub/gone",
        "added    web/.gitignore",
    ]
    assert "--delete" in done.stderr and ".env" in done.stderr
    del before["sub/gone"]
    assert repository.tree() == {**before, "b": "v2\n", "web/.gitignore": "node_modules\n"}
    assert (repository / "logs").is_dir() and not (repository / "sub").exists()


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


def test_edits_go_both_ways_and_merge(repository):
    repository.write({"gone": "", "was-file": "", "was-folder/x": ""})
    repository.create()
    repository.inside("sed -i 40s/.*/agent/ a; chmod +x b")
    repository.sh(
        """sed -i 1s/.*/host/ a; echo v2 >b; rm -r gone was-*; mkdir was-file; ln -s b link
        echo 1 | tee was-file/x was-folder .env"""
    )
    assert repository.changes("push") == {
        "a": "merged",
        "b": "merged",
        "gone": "deleted",
        "link": "added",
        "was-file": "changed",
        "was-file/x": "added",
        "was-folder": "changed",
        "was-folder/x": "deleted",
    }
    assert ends(repository.inside("cat a")) == ("host", "agent")
    assert (
        repository.inside("test -x b; test ! -e .env -a ! -e gone; cat link was-f*r") == "v2\n1\n"
    )

    repository.sh("sed -i 20s/.*/middle/ a")
    before = repository.tree()
    assert repository.changes("pull") == {"a": "merged", "b": "changed"}
    assert ends(repository.read("a")) == ("host", "agent") and "middle" in repository.read("a")
    assert os.access(repository / "b", os.X_OK)

    # An undo keeps what was written after the pull, and the sandbox's work can be pulled again.
    repository.sh("sed -i 10s/.*/later/ a")
    repository.berth("pull", "--undo")
    assert repository.tree() == {**before, "a": before["a"].replace("\n10\n", "\nlater\n")}
    assert repository.changes("pull") == {"a": "merged", "b": "changed"}


@pytest.mark.parametrize("command", ["pull", "push"])
def test_a_conflict_changes_nothing_until_it_is_settled(repository, command):
    def both():
        return repository.read("b"), repository.inside("cat b")

    repository.create()
    for number, option in enumerate(["--keep-local", "--keep-sandbox", "--markers"]):
        mine, theirs = f"mine {number}\n", f"theirs {number}\n"
        repository.write({"b": mine, f"host{number}": ""})
        repository.inside(f"echo theirs {number} >b; touch guest{number}")
        assert repository.changes(command, code=1)["b"] == "conflict"
        assert both() == (mine, theirs) and not (repository / f"guest{number}").exists()
        repository.inside(f"test ! -e host{number}")

        repository.berth(command, option)
        repository.berth("push" if command == "pull" else "pull")
        marked = f"<<<<<<< folder\n{mine}=======\n{theirs}>>>>>>> sandbox\n"
        assert both() == ([mine, theirs, marked][number],) * 2


def test_an_undo_does_not_overwrite_a_later_edit(repository):
    repository.create()
    repository.inside("echo theirs >b; echo new >c")
    repository.berth("pull")
    repository.write({"b": "later\n"})
    done = repository.berth("pull", "--undo", "box", check=False)
    assert done.returncode == 1 and repository.read("c") == "new\n"
    kept = done.stderr.strip().split(" is in ")[1]
    assert subprocess.check_output(["cat", f"{kept}/b"]) == b"v1\n"
    repository.berth("pull", "--undo", "--keep-local")
    assert repository.read("b") == "later\n" and not (repository / "c").exists()
    assert subprocess.check_output(["cat", f"{kept}/../undone/c"]) == b"new\n"


def test_what_was_pulled_and_then_dropped_is_named_and_can_come_again(repository):
    repository.create()
    repository.inside("echo v2 >b; sed -i 40s/.*/agent/ a")
    repository.berth("pull")
    repository.sh("git checkout -q .")
    done = repository.berth("pull")
    assert done.stdout == "lacking  a\nlacking  b\n" and "--again" in done.stderr
    assert repository.changes("pull", "box", "b") == {"b": "changed"}
    assert repository.changes("pull", "--again") == {"a": "changed"}

    repository.sh("sed -i 1s/.*/host/ a; echo mine >b")
    repository.inside("echo v3 >b")
    repository.berth("pull", "--keep-local")
    assert repository.changes("pull") == {"b": "lacking"}
    repository.berth("pull", "--again", "--keep-sandbox")
    assert (repository.read("b"), ends(repository.read("a"))) == ("v3\n", ("host", "agent"))


def test_pull_takes_paths_and_shows_a_patch_first(repository):
    repository.create()
    repository.inside("mkdir sub; echo 1 | tee sub/x sub/y; echo v2 >b")
    before = repository.tree()
    patch = repository.berth("pull", "--patch").stdout
    assert "-v1\n+v2\n" in patch and repository.tree() == before
    subprocess.run(
        ["git", "apply", "--check"], input=patch.encode(), cwd=repository.folder, check=True
    )

    assert repository.changes("pull", "sub/x") == {"sub/x": "added"}
    assert repository.berth("pull", "box", ".", cwd=repository / "sub").stdout == "added    sub/y\n"
    assert "no none" in repository.refusal("pull", "box", "none")
    assert "outside" in repository.refusal("pull", "box", "../x")

    for answer, expected in (("n", "v1\n"), ("y", "v2\n")):
        ours, theirs = pty.openpty()
        client = repository.server.spawn("pull", "--patch", "box", stdin=theirs, stderr=theirs)
        os.write(ours, f"{answer}\n".encode())
        assert b"+v2" in client.communicate()[0] and repository.read("b") == expected
        os.close(ours)
        os.close(theirs)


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


def test_a_large_file_comes_back_and_is_stored_only_for_the_undo(project):
    def large_objects():
        stored = project.server.home.glob("workspaces/folders/*/objects/*")
        return [path for path in stored if path.lstat().st_size > 8 << 20]

    (project / "large").write_bytes(b"1" * (9 << 20))
    project.create()
    project.inside("echo 2 >>large")
    assert project.changes("diff", "box") == {"/workspace/large": "changed"}
    assert project.changes("pull", "--dry-run") == {"large": "changed"} and not large_objects()
    project.berth("pull")
    assert project.read("large").endswith("12\n") and project.changes("pull") == {}
    project.berth("pull", "--undo")
    assert project.read("large") == "1" * (9 << 20)


def test_a_change_of_branch_is_noticed(repository):
    repository.create()
    repository.inside("echo v2 >b")
    repository.sh("git switch -qc other; echo new >c")
    for command in ("pull", "push"):
        assert "from main to other" in repository.refusal(command)
    assert repository.read("b") == "v1\n"
    assert repository.changes("pull", "--this-branch") == {"b": "changed"}
    assert repository.changes("push") == {"c": "added"}
    repository.sh("git switch -q main")
    assert "from other to main" in repository.refusal("pull", "--undo")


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


def test_a_watch_pushes_each_edit(repository):
    repository.create()
    client = repository.server.spawn("push", "--watch", "box", env=GIT_ENV)
    for text in ("v2\n", "v3\n"):
        repository.write({"b": text, ".env": text})
        wait_until(lambda: repository.inside("cat b") == text, "the edit")  # noqa: B023
    (repository / "b").unlink()
    wait_until(lambda: repository.inside("ls -A") == ".git\n.gitignore\na\n", "the deletion")
    client.terminate()
    assert client.communicate()[0] == b"changed  b\nchanged  b\ndeleted  b\n"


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


def test_a_folder_that_the_released_format_recorded_can_be_pulled(project):
    """The guest has the files and no mark, as that release left it."""

    def inventory(**files):
        return {
            name: "f" + hashlib.sha256(text.encode()).hexdigest() for name, text in files.items()
        }

    project.write({"a": "v1\n", "b": "v1\n", "c": "v1\n"})
    workspace = str(uuid.uuid4())
    box = project.server.api.create(name="old", metadata={"berth.workspace": workspace})
    project.berth("cp", ".", "old:/workspace")
    project.inside("cd /workspace; echo v2 | tee a >b", "old")
    project.write({"b": "v2\n", "c": "mine\n"})
    records = project.server.home / "workspaces" / workspace
    records.mkdir(parents=True)
    for name, b in (("first", "v1\n"), (box, "v2\n")):
        folder = urllib.parse.quote(str(project.folder), safe="")
        files = {**inventory(a="v1\n", b=b, c="v1\n"), ".git": "o"}
        record = {"format": 1, "folder": folder, "server": "", "inventory": files}
        (records / f"{name}.json").write_text(json.dumps(record))

    assert project.changes("pull", "old") == {"a": "changed"}
    assert project.tree() == {"a": "v2\n", "b": "v2\n", "c": "mine\n"}
    assert project.changes("push", "old") == {"c": "changed"}


def test_records_go_a_month_after_their_last_sandbox(make_server, tmp_path):
    project = Project(make_server(), tmp_path / "project")
    records = project.server.home / "workspaces"

    def stored():
        return {path.read_text() for path in records.glob("folders/*/objects/*")}

    for name in ("gone", "stays"):
        project.write({"a": f"{name}\n"})
        project.create(name=name)
    project.berth("rm", "gone")
    for path in records.iterdir():
        os.utime(path, (0, 0))
    assert stored() == {"gone\n", "stays\n"}
    project.write({"a": "new\n"})
    project.create(name="new")
    assert stored() == {"stays\n", "new\n"} and len(list(records.glob("*/workspace.json"))) == 2


def test_pull_says_when_there_is_nothing_to_pull_from(project, tmp_path):
    assert "--workspace" in project.refusal("pull", project.server.api.create())
    assert "0 sandboxes" in project.refusal("pull")
    assert "none" in project.refusal("create", "--workspace", tmp_path / "none")

    project.init().create()
    assert (
        "no record"
        in project.berth("pull", "box", env={"BERTH_HOME": str(tmp_path)}, check=False).stderr
    )
    project.inside("rm -r /workspace")
    assert "empty or gone" in project.refusal("pull")
