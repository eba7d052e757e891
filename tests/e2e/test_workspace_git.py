"""A working folder's repositories: commits that come back, and hostile ones."""

import os
import shutil

import pytest
from harness.workspace import Project

LOCAL = "git -c protocol.file.allow=always"


def test_commits_come_back_on_a_branch_that_merges(repository):
    repository.write({"b": "uncommitted\n"})
    repository.create()
    repository.inside(
        """echo c >c; git rm -q a; git add -A; git commit -qm from-agent; echo later >>c
        git switch -qc side; git commit -q --allow-empty -m aside; git switch -q main"""
    )
    main = repository.sh("git rev-parse main")
    assert "new commits" in repository.berth("pull", "--dry-run").stderr
    assert repository.sh("git branch --list 'berth/*'") == ""

    assert "berth/box" in repository.berth("pull").stderr
    assert repository.sh("git rev-parse HEAD") == main
    assert repository.sh("git log -1 --format='%s %an' berth/box") == "from-agent Tester\n"
    assert repository.sh("git log -1 --format=%s berth/box+side") == "aside\n"
    repository.berth("pull", "--undo")
    assert repository.sh("git status --short") == " M b\n"

    repository.berth("pull")
    repository.inside("git commit -qam second")
    repository.berth("pull")
    repository.sh("git merge -q berth/box")
    assert repository.sh("git status --short; cat c") == "c\nlater\n"
    assert repository.changes("pull") == {}
    repository.berth("rm", "box")


def test_where_both_sides_have_commits_the_merge_brings_their_files(repository):
    repository.create()
    repository.sh("sed -i 1s/.*/host/ a; git commit -qam mine")
    repository.inside(
        "sed -i 40s/.*/agent/ a; echo c >c; git add -A; git commit -qm theirs; echo v2 | tee b >c"
    )
    assert repository.changes("pull") == {"a": "waiting", "b": "changed", "c": "waiting"}
    repository.sh("git merge -q --no-edit berth/box")
    assert repository.changes("pull") == {"c": "changed"}
    assert repository.sh("git status --short; sed -n '1p;40p' a") == " M b\n M c\nhost\nagent\n"


def test_no_branch_of_the_users_is_moved(repository):
    def subject(branch):
        return repository.sh(f"git log -1 --format=%s {branch}").strip()

    repository.create()
    repository.inside("git commit -q --allow-empty -m one")
    repository.berth("pull")
    repository.inside("git commit -q --allow-empty --amend -m amended")
    repository.berth("pull")
    assert subject("berth/box") == "amended"

    repository.sh(
        "git switch -q berth/box; git commit -q --allow-empty -m mine; git switch -q main"
    )
    repository.inside("git commit -q --allow-empty -m two")
    other = repository.berth("pull").stderr.split("on the branch ")[1].split()[0]
    assert (subject("berth/box"), subject(other), subject("main")) == ("mine", "two", "first")


def test_a_branch_called_berth_is_no_obstacle(repository):
    repository.sh("git branch berth")
    repository.create()
    repository.inside("git commit -q --allow-empty -m work")
    assert "berth-box" in repository.berth("pull").stderr
    assert repository.sh("git log -1 --format=%s berth-box") == "work\n"


def test_a_pull_keeps_what_the_user_has_staged_and_names_what_it_stages_unseen(repository):
    repository.create()
    repository.sh("echo only-staged >b; git add b; echo v1 >b")
    repository.inside("echo v2 >b; echo unseen >c; git add -A; git commit -qm one; echo seen >c")
    said = repository.berth("pull").stderr
    assert repository.sh("git show :b; cat b") == "only-staged\nv2\n"
    assert "b stays as you have staged it" in said and "`git diff --cached`: c" in said


def test_a_file_that_only_the_index_could_restore_stays_there(repository):
    repository.sh("echo staged >b; git add b")
    repository.create()
    repository.inside("git rm -qf b; git commit -qm gone")
    assert repository.changes("pull") == {"b": "deleted"}
    assert repository.sh("git show :b") == "staged\n"


def test_commits_that_no_repository_here_can_take_are_unpulled_work(repository):
    repository.create()
    repository.inside(
        """git init -q new; cd new; echo 1 >x; git add x
        git -c user.name=A -c user.email=a@example.test commit -qm own"""
    )
    assert "no repository here can take" in repository.berth("pull").stderr
    assert repository.read("new/x") == "1\n"
    assert "never pulled (commits)" in repository.refusal("rm", "box")


def test_a_worktree_and_its_submodule_work(repository, tmp_path):
    Project(repository.server, tmp_path / "library").init()
    repository.sh(
        f"""{LOCAL} submodule add -q ../library lib; git commit -qm lib
        git worktree add -q -b topic ../topic; cd ../topic; {LOCAL} submodule update -q --init
        git -C lib config user.name Other; git -C lib config user.email other@example.test
        git -C lib remote set-url origin https://made-up@git.example.test/l.git
        echo KEY=made-up >lib/.env"""
    )
    topic = Project(repository.server, tmp_path / "topic")
    topic.create()
    assert topic.inside("git status --short; git branch --show-current") == "topic\n"
    assert topic.inside("git submodule status | cut -c 1; grep -r made-up . || :") == " \n"
    topic.inside("cd lib; echo v2 >b; git commit -qam inner; cd ..; git commit -qam outer")
    topic.inside("git submodule absorbgitdirs; test -f lib/.git")

    assert topic.changes("pull") == {"lib/b": "changed"}
    topic.sh("git -C lib merge -q berth/box; git merge -q berth/box")
    assert topic.sh("git status --short; git -C lib log -1 --format=%s") == "inner\n"


@pytest.mark.parametrize("kind", ["unborn", "shallow", "partial", "treeless", "sparse", "sha256"])
def test_other_kinds_of_repository_work(repository, tmp_path, kind):
    repository.write({"b": "v2\n", "deep/x": "x\n"})
    repository.sh("git config uploadpack.allowFilter true; git add -A; git commit -qm second")
    url = f"file://{repository.folder}"
    clone = Project(repository.server, tmp_path / "clone")
    clone.sh(
        {
            "unborn": "git init -q",
            "shallow": f"git clone -q --depth 1 {url} .",
            "partial": f"git clone -q --filter=blob:none {url} .",
            "treeless": f"git clone -q --filter=tree:0 {url} .",
            "sparse": f"git clone -q --filter=blob:none --sparse {url} .",
            "sha256": "git init -q --object-format=sha256",
        }[kind]
        + "; git config user.name T; git config user.email t@example.test"
    )
    clone.create()
    clone.inside("echo c >c; git add c; git commit -qm work")
    clone.berth("pull")
    assert (
        clone.sh("git merge -q berth/box; git status --short; git log -1 --format=%s") == "work\n"
    )


def test_a_pull_writes_nothing_of_gits_and_nothing_through_a_link(repository, tmp_path):
    outside = Project(repository.server, tmp_path / "outside")
    outside.write({"main.c": "outside\n"})
    repository.write({"src/main.c": "1\n", "docs/a": "1\n"})
    repository.sh("git add -A; git commit -qm more")
    repository.create()
    own = repository.sh("find .git -type f | sort | xargs cat | cksum")
    repository.inside(
        rf"""mkdir .git/hooks; echo evil | tee .git/hooks/post-merge >>.git/config
        for d in sub/.git .GIT 'x/.git. ' GIT~1 '.git::$INDEX_ALLOCATION' \
            "$(printf '.g\342\200\214it')" 'y\.git'; do mkdir -p "$d"; echo evil >"$d/config"; done
        mkdir z; echo 'gitdir: evil' >z/.git; rm -r src; ln -s {outside.folder} src"""
    )
    assert repository.changes("pull") == {"src": "changed", "src/main.c": "deleted"}
    assert repository.sh("find .git -type f | sort | xargs cat | cksum; grep -r evil . || :") == own
    assert os.readlink(repository / "src") == str(outside.folder)

    # Nor does a push read through it.
    assert repository.changes("push") == {}
    repository.inside("rm src; mkdir src; echo inside | tee src/main.c docs/b")
    shutil.rmtree(repository / "docs")
    (repository / "docs").symlink_to(outside.folder)
    assert repository.changes("pull", "--delete", "--keep-sandbox", code=1)["docs/b"] == "conflict"
    repository.berth("pull", "--delete", "--keep-local")
    assert outside.tree() == {"main.c": "outside\n"}
    assert repository.read("src/main.c") == "inside\n"


def test_nothing_of_the_guests_runs_on_the_host(repository, tmp_path):
    ran = tmp_path / "ran"
    spy = f"touch {ran}; cat"
    repository.sh(
        f"""git config core.hooksPath hooks; git config core.fsmonitor hooks/monitor
        git config filter.mine.clean '{spy}'; git config filter.mine.smudge '{spy}'
        git config diff.mine.textconv '{spy}'; git config merge.mine.driver '{spy}'
        git update-index --no-fsmonitor"""
    )
    repository.create()
    repository.inside(
        f"""mkdir hooks; for h in monitor reference-transaction post-index-change pre-auto-gc; do
            printf '#!/bin/sh\\ntouch {ran}\\n' >hooks/$h; chmod +x hooks/$h; done
        echo '* filter=mine diff=mine merge=mine' >.gitattributes; git add -A; git commit -qm one
        for key in core.fsmonitor core.pager core.alternateRefsCommand uploadpack.packObjectsHook
        do git config $key 'touch {ran}'; done"""
    )
    repository.berth("pull")
    repository.inside("sed -i 40s/.*/agent/ a; rm b; git -c core.fsmonitor= commit -qam two")
    # git reads a file again that is no older than the index.
    repository.sh(
        """sed -i 1s/.*/host/ a; touch -d tomorrow .gitignore
        git -c core.hooksPath=/dev/null -c core.fsmonitor= -c filter.mine.clean= add .gitignore"""
    )
    for command in (["pull", "--patch"], ["pull"], ["pull", "--undo"], ["push"], ["diff", "box"]):
        repository.berth(*command)
    repository.create(name="next")
    assert not ran.exists()
    repository.sh("git status")
    assert ran.exists(), "the traps do not work"


HOSTILE_COMMITS = {
    "dot-git": r"""b=$(echo evil | git hash-object -w --stdin)
        t=$(printf "100644 blob $b\tconfig" | git mktree)
        t=$(printf "040000 tree $t\t.GiT" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m evil $t)""",
    "submodule": r"""printf '[submodule "../../hooks"]\npath=x\nurl=-uevil\n' >.gitmodules
        git add .gitmodules; git commit -qm evil; rm .gitmodules""",
    "linked-gitmodules": r"""b=$(printf /etc/passwd | git hash-object -w --stdin)
        t=$(printf "120000 blob $b\t.gitmodules" | git mktree)
        git update-ref HEAD $(git commit-tree -p HEAD -m evil $t)""",
    "corrupt-pack": r"""git commit -q --allow-empty -m evil; git repack -qd
        p=$(ls .git/objects/pack/*.pack | grep -v sent)
        printf garbage | dd of=$p bs=1 seek=30 conv=notrunc 2>/dev/null""",
    "wrong-object": r"""f() { git rev-parse HEAD | sed 's|..|.git/objects/&/|'; }
        git commit -q --allow-empty -m one; one=$(f); git commit -q --allow-empty --amend -m two
        cp -f $one $(f)""",
    "missing-object": r"""echo lost >c; git add c; git commit -qm evil; rm c
        rm $(git rev-parse HEAD:c | sed 's|..|.git/objects/&/|')""",
}


def test_commits_that_do_not_pass_gits_checks_are_refused(repository):
    repository.create()
    objects = repository.sh("git count-objects -v; git for-each-ref")
    for name, script in HOSTILE_COMMITS.items():
        repository.berth("fork", "--name", name, "box")
        repository.inside(f"{script}; echo {name} >{name}", name)
        done = repository.berth("pull", name, check=False)
        assert done.returncode == 1 and "are refused" in done.stderr, (name, done)
        assert repository.read(name) == f"{name}\n"
        assert repository.sh("git count-objects -v; git for-each-ref") == objects
        assert "never pulled" in repository.refusal("rm", name)
        repository.berth("rm", "--force", name)


@pytest.mark.slow
def test_a_commit_with_a_billion_paths_is_refused(repository):
    repository.create()
    repository.inside(
        r"""t=$(echo x | git hash-object -w --stdin); kind='100644 blob'
        for level in $(seq 9); do
            t=$(printf "$kind $t\t%s\n" $(seq 10) | git mktree); kind='040000 tree'; done
        git update-ref HEAD $(git commit-tree -p HEAD -m bomb $t)"""
    )
    done = repository.berth("pull", check=False)
    assert done.returncode == 1 and "are refused" in done.stderr
    assert repository.sh("git branch --list 'berth/*'; git status --short") == ""


def test_a_guests_repository_cannot_point_at_the_hosts(repository, tmp_path):
    private = Project(repository.server, tmp_path / "private")
    private.write({"secret": "made-up\n"})
    tip = private.init().sh("git rev-parse HEAD").strip()
    repository.create()
    repository.inside(
        f"""git commit -q --allow-empty -m one; echo {tip} >.git/refs/heads/main
        echo {private.folder}/.git/objects >.git/objects/info/alternates
        echo {private.folder}/.git >.git/commondir"""
    )
    assert "are refused" in repository.berth("pull", check=False).stderr
    assert repository.sh(f"git cat-file -e {tip} 2>/dev/null || echo absent") == "absent\n"


WIDENINGS = {
    "edited": ": >.gitignore",
    "deleted": "rm .gitignore",
    "negated": "echo '!.env' >sub/.gitignore",
    "committed": ": >.gitignore; git commit -qam rules; git checkout -q HEAD~ .gitignore",
}


@pytest.mark.parametrize("script", WIDENINGS.values(), ids=WIDENINGS)
def test_ignore_rules_from_a_sandbox_fetch_nothing(repository, script):
    repository.write({"sub/.env": "KEY=made-up\n", "sub/code": ""})
    repository.create()
    repository.inside(script)
    repository.berth("pull")
    if "commit" in script:
        repository.sh("git merge -q berth/box; git checkout -q .")
    assert "sub/.env" in repository.sh("git status --short -uall")

    repository.write({"sub/later/.env": "KEY=made-up\n"})
    assert "sub/.env" in repository.berth("push").stderr
    assert "sub/.env" in repository.create(name="next")
    for box in ("box", "next"):
        assert repository.inside("grep -r made-up . || :", box) == ""
    repository.inside("echo theirs >sub/.env")
    assert "sub/.env" not in repository.changes("pull", "box", "--keep-sandbox")
    assert repository.changes("push", "next", "--include", "sub/.env") == {"sub/.env": "added"}


def test_earlier_rules_hold_after_a_move_and_for_a_named_ignore_file(repository, tmp_path):
    repository.write({"rules": "private\n", "private": "made-up\n", ".env": "KEY=made-up\n"})
    repository.sh("git config core.excludesFile rules")
    repository.create()
    repository.inside(": >rules")
    repository.berth("pull")
    assert repository.changes("push") == {}
    repository.inside(": >.gitignore")
    repository.berth("pull")

    moved = Project(repository.server, repository.folder.rename(tmp_path / "moved"))
    moved.create(name="next")
    assert moved.inside("grep -r made-up . || :", "next") == ""


def test_commits_that_would_overwrite_an_ignored_file_are_refused(repository):
    """git itself would overwrite it without a word, and a tracked file is sent."""
    attempts = {
        "file": "echo theirs >.env",
        "below-a-file": "mkdir .env; echo theirs >.env/x.c",
        "over-a-folder": "ln -s a .venv",
        "dropped-again": "echo theirs >.env; git add -f .env; git commit -qm env; git rm -q .env",
    }
    repository.write({".env": "KEY=made-up\n", ".venv/x": "made-up\n"})
    repository.create()
    for name, script in attempts.items():
        repository.berth("fork", "--name", name, "box")
        repository.inside(f"{script}; git add -Af; git commit -qm theirs", name)
        done = repository.berth("pull", name, check=False)
        assert done.returncode == 1 and "which is ignored here" in done.stderr, (name, done)
        assert repository.changes("push", "box") == {}
        assert repository.sh("git branch --list 'berth/*'; git status --short") == ""
        repository.sh("git commit -q --allow-empty -m 'from here on, both sides have commits'")
        repository.berth("rm", "--force", name)
    assert repository.sh("cat .env .venv/x") == "KEY=made-up\nmade-up\n"


def test_a_commit_that_would_wipe_a_submodule_is_refused(repository):
    Project(repository.server, repository / "lib").init()
    repository.sh("git add lib 2>/dev/null; git commit -qm lib")
    repository.create()
    repository.inside(
        "git update-index --cacheinfo 100644,$(git rev-parse HEAD:b),lib; git commit -qm file"
    )
    assert "would overwrite lib/.git" in repository.berth("pull", check=False).stderr
    assert repository.sh("git branch --list 'berth/*'") == ""


def test_either_side_can_stop_tracking_a_file(repository):
    repository.create()
    repository.inside("git rm -q --cached b; echo b >>.gitignore; git commit -qam untrack")
    repository.berth("pull")
    repository.inside("git commit -q --allow-empty -m next")
    repository.berth("pull")
    repository.sh("git merge -q berth/box; git rm -q --cached a; echo a >>.gitignore")
    repository.sh("git commit -qam untrack")
    repository.inside("echo c >c; git add c; git commit -qm c")
    assert repository.changes("pull") == {"c": "waiting"}
    repository.berth("rm", "box")
    assert repository.sh("git merge -q --no-edit berth/box; ls") == "a\nb\nc\n"


def test_a_detached_head_may_move_forward(repository):
    repository.sh("git switch -q --detach")
    repository.create()
    repository.inside("echo v2 >b; git commit -qam two")
    repository.berth("pull")
    repository.sh("git merge -q berth/box; echo c >c")
    assert repository.changes("push") == {"c": "added"}
    repository.sh("git switch -q --detach main")
    assert "--this-branch" in repository.refusal("push")


def test_a_git_folder_of_another_name_stays_out_and_a_broken_one_hides_no_rule(repository):
    repository.sh(
        """git init -q --bare .bare; git -C .bare config http.extraHeader made-up
        mkdir -p vendor/.git; echo KEY=made-up >vendor/.env; echo 1 >vendor/code"""
    )
    repository.create()
    assert repository.inside("grep -r made-up . || ls -A vendor") == "code\n"
    repository.inside("mkdir -p .bare/hooks; echo evil >.bare/hooks/update")
    assert repository.changes("pull") == {}
