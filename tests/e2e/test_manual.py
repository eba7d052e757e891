"""The generated man pages and completions, in the programs that read them."""

import os
import re
import subprocess

import pexpect
import pytest
from harness import BERTH, BUILD, scaled

MANUAL = BUILD / "deploy/manual"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    assert done.stderr == ""
    return done.stdout


def man(page):
    env = {**os.environ, "LC_ALL": "C.UTF-8", "MANWIDTH": "100"}
    return run("man", "--warnings=w", "--local-file", MANUAL / page, env=env)


def test_the_man_page_has_every_command_and_its_flags():
    page = man("berth.1")
    names = re.findall(r"^  (?!berth )([a-z ]+?) +[A-Z]", run(BERTH, "--help"), re.MULTILINE)
    assert "template import" in names
    assert [name for name in names if f"\n   berth {name}" not in page] == []
    assert re.search(r"-w, --workdir DIR\s+where to run", page)


def test_the_settings_page_has_every_flag_of_the_server():
    page = man("berth.conf.5")
    keys = re.findall(r"^ +--(\S+)", run(BERTH, "serve", "--help"), re.MULTILINE)
    assert "listen" in keys
    assert [key for key in keys if not re.search(rf"^ {{7}}(\S+, )*{key}\b", page, re.M)] == []


@pytest.mark.parametrize(
    ("shell", "load"),
    [
        ("bash --norc", f"source {MANUAL}/berth"),
        ("zsh -f", f"fpath+={MANUAL}; autoload compinit; compinit -u -D"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_completes_commands_flags_and_files(shell, load, tmp_path):
    (tmp_path / "settings.env").touch()
    env = {"PATH": os.environ["PATH"], "TERM": "dumb", "HOME": str(tmp_path)}
    with pexpect.spawn(shell, env=env, cwd=tmp_path, encoding="utf-8", timeout=scaled(20)) as tty:
        tty.sendline(load + '; berth() { echo "<$*>"; }; berth ready')
        tty.expect_exact("<ready>")
        for typed, completed in {
            "susp\t": "suspend",
            "templ\timp\t": "template import",
            "exec box --work\t/": "exec box --workdir /",
            "token create --read\t": "token create --read-only",
            "create --env-f\tsett\t": "create --env-file settings.env",
            "exec box -- ls --work\t": "exec box -- ls --work",
        }.items():
            tty.sendline(f"berth {typed}")
            tty.expect(r"<([^$>]*)>")
            assert tty.match[1] == completed


def test_fish_completes_commands_and_flags(tmp_path):
    def offered(line):
        script = f"source {MANUAL}/berth.fish; complete --do-complete '{line}'"
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        lines = run("fish", "--no-config", "-c", script, env=env, cwd=tmp_path).splitlines()
        return [line.split("\t")[0] for line in lines]

    assert offered("berth susp") == ["suspend"]
    assert offered("berth template imp") == ["import"]
    assert offered("berth exec box --work") == ["--workdir"]
    assert offered("berth exec box -- ls --work") == []
