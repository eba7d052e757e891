"""A working folder's files: what goes in, and pulls and pushes that lose nothing."""

import hashlib
import json
import os
import pty
import subprocess
import urllib.parse
import uuid

import pytest
from harness import wait_until
from harness.workspace import GIT_ENV, Project, ends

ODD_NAME = os.fsdecode(b"caf\xe9")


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
