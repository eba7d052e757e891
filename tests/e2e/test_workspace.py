"""--workspace and pull, and the example that uses them with forks."""

import os
import shutil
import subprocess

import pytest
from harness import BERTH, REPOSITORY


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    for name in ("src/main.c", "src/old.c", "docs/a", "notes", ".git/config", ".git/hooks/none"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{name}\n")
    (folder / "notes").chmod(0o600)
    return folder


def work(server, project, script):
    result = server.berth(
        "run", "--name", "agent", "--workspace", project, "--", "sh", "-ec", script
    )
    assert "berth pull" in result.stderr


def tree(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_text()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def test_pull_shows_the_changes_and_applies_them(tidy, project):
    work(
        tidy,
        project,
        r"""
        echo fixed > src/main.c; rm src/old.c; rm -r docs; echo file > docs; echo more >> notes
        mkdir -p new/deep; echo '#!' > new/deep/run; chmod +x new/deep/run; ln -s src link
        echo odd > "$(printf 'caf\351')" """,
    )
    (project / "mine").write_text("mine\n")
    before = tree(project)

    shown = tidy.berth("pull", "--dry-run", cwd=project / "src").stdout
    assert tree(project) == before
    assert tidy.berth("pull", cwd=project).stdout == shown

    assert {"changed  src/main.c", "deleted  src/old.c", "added    new/deep/run"} < set(
        shown.splitlines()
    )
    del before["src/old.c"], before["docs/a"]
    assert tree(project) == {
        **before,
        "src/main.c": "fixed\n",
        "docs": "file\n",
        "notes": "notes\nmore\n",
        "new/deep/run": "#!\n",
        "link": "src",
        os.fsdecode(b"caf\xe9"): "odd\n",
    }
    assert os.access(project / "new/deep/run", os.X_OK)
    assert (project / "notes").stat().st_mode & 0o777 == 0o600

    tidy.berth("exec", "agent", "--", "sh", "-c", "echo again > /workspace/src/main.c")
    assert tidy.berth("pull", "agent").stdout == "changed  src/main.c\n"


def test_pull_stops_at_a_conflict(tidy, project):
    work(tidy, project, "echo theirs > notes; echo new > added; rm -r docs src/old.c")
    (project / "notes").write_text("mine\n")
    (project / "src/old.c").write_text("edited\n")
    (project / "docs/mine").write_text("mine\n")
    before = tree(project)

    result = tidy.berth("pull", "agent", check=False)

    assert result.returncode == 1 and tree(project) == before
    assert {"conflict notes", "conflict src/old.c"} < set(result.stdout.splitlines())
    tidy.berth("pull", "--keep-local", "agent")
    del before["docs/a"]
    assert tree(project) == {**before, "added": "new\n"}


def test_pull_leaves_git_alone_and_writes_through_no_link(tidy, project, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "main.c").write_text("outside\n")
    work(
        tidy,
        project,
        f"""
        echo evil > .git/hooks/pre-commit; echo evil >> .git/config
        mkdir -p sub/.git .GIT; echo evil | tee sub/.git/config .GIT/config
        rm -r src; ln -s {outside} src""",
    )
    tidy.berth("pull", "agent")
    assert "evil" not in "".join(tree(project).values())
    assert os.readlink(project / "src") == str(outside)

    script = "cd /workspace; rm src; mkdir src; echo inside | tee src/main.c docs/b"
    tidy.berth("exec", "agent", "--", "sh", "-ec", script)
    shutil.rmtree(project / "docs")
    (project / "docs").symlink_to(outside)
    assert "conflict docs/b" in tidy.berth("pull", "--keep-local", "agent").stdout

    assert tree(outside) == {"main.c": "outside\n"}
    assert (project / "src/main.c").read_text() == "inside\n"


def test_pull_says_when_there_is_nothing_to_pull_from(tidy, tmp_path):
    assert "--workspace" in tidy.berth("pull", tidy.api.create(), check=False).stderr
    assert "0 sandboxes" in tidy.berth("pull", cwd=tmp_path, check=False).stderr
    assert tidy.berth("create", "--workspace", tmp_path / "none", check=False).returncode == 125


def test_the_example_pulls_the_one_fix_that_passes(tidy, tmp_path):
    example = REPOSITORY / "examples/three-fixes"
    project = shutil.copytree(example / "project", tmp_path / "project")
    tests = ["python3", "-B", "-m", "unittest"]
    assert subprocess.run(tests, cwd=project, capture_output=True).returncode == 1

    env = {**tidy.environment(), "BERTH": str(BERTH)}
    result = subprocess.run([example / "run", project], env=env, capture_output=True, text=True)

    assert result.returncode == 0, result
    assert [line for line in result.stdout.splitlines() if line.startswith("fix ")] == [
        "fix 1: fails",
        "fix 2: passes",
        "fix 3: fails",
    ]
    assert "changed  median.py" in result.stdout
    assert subprocess.run(tests, cwd=project, capture_output=True).returncode == 0
    assert tidy.api.sandboxes() == []
