"""The berth program, as a user runs it against one shared server."""

import hashlib
import json
import os
import random
import re
import signal
import subprocess

import pytest
from harness import BERTH, scaled, wait_until


def running(server, sandbox):
    return json.loads(server.berth("ps", "--json", sandbox).stdout)


def names(server):
    return [sandbox["name"] for sandbox in server.api.sandboxes()]


def test_every_command_has_help():
    overview = subprocess.check_output([BERTH, "--help"], text=True)
    commands = re.findall(r"^  (\w+(?: \w+)?) +[A-Z]", overview, re.MULTILINE)
    assert {"run", "exec", "cp", "serve", "template ls"} <= set(commands)
    for command in commands:
        text = subprocess.check_output([BERTH, *command.split(), "--help"], text=True)
        assert text.startswith(f"usage: berth {command}")
        assert max(map(len, text.splitlines())) <= 100
    assert re.fullmatch(r"berth [\d.]+\n", subprocess.check_output([BERTH, "version"], text=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("frobnicate", "unknown command 'frobnicate'"),
        ("template", "berth template ls"),
        ("ls --bogus", "unknown option --bogus"),
        ("run", "no command was given"),
        ("run --memory 1G -- true", "--memory takes a whole number of MiB"),
        ("run --timeout soon -- true", "--timeout takes a time"),
        ("run --allow exa..mple -- true", "--allow"),
        ("run --copy /no/such/file:/x -- true", "No such file"),
        ("run --env NOT_SET_ANYWHERE -- true", "is not set here"),
        ("run --template nothing -- true", "nothing"),
        ("create --cpus 1000", "32"),
        ("exec nobody -- true", "no sandbox is called 'nobody'"),
        ("cp a b", "ID:PATH"),
        ("kill -s NOPE box", "--signal takes"),
    ],
)
def test_mistakes_exit_125_and_leave_nothing(server, arguments, message):
    before = server.api.sandboxes()
    result = server.berth(*arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (125, "")
    assert message in result.stderr
    assert len(server.api.sandboxes()) == len(before)


def test_a_wrong_token_is_named_but_not_shown(server):
    result = server.berth("ls", env={"BERTH_TOKEN": "wrong-secret"}, check=False)
    assert result.returncode == 125
    assert "BERTH_TOKEN" in result.stderr and "wrong-secret" not in result.stderr


def test_env_survives_a_shell(server):
    token = 'it\'s"$(false)"`x`\\'
    exports = server.berth("env", env={"BERTH_TOKEN": token}).stdout
    script = exports + 'printf "%s\\n" "$SPACE_API_TOKEN" "$E2B_API_KEY" "$E2B_SANDBOX_URL"'
    shown = subprocess.check_output(["sh", "-c", script], text=True)
    assert shown.splitlines() == [token, token, server.url]


def test_template_ls(server):
    assert re.search(r"^base:\S+ +sha256:", server.berth("template", "ls").stdout, re.MULTILINE)
    assert "base" in [
        t["name"] for t in json.loads(server.berth("template", "ls", "--json").stdout)
    ]


def test_a_sandbox_from_create_to_rm(server):
    name = "a b&c\x1b[2J"
    sandbox = server.berth("create", "--name", name, "--env", "GREETING=x y").stdout.strip()
    row = next(line for line in server.berth("ls").stdout.splitlines() if sandbox[-12:] in line)
    assert "a b&c?[2J" in row and "running" in row
    assert sandbox in server.berth("ls", "-q").stdout.split()
    for reference in (name, sandbox, sandbox[-12:], sandbox[-12:-6]):
        assert json.loads(server.berth("inspect", reference).stdout)["id"] == sandbox

    for command, state in [("pause", "paused"), ("wake", "running"), ("suspend", "suspended")]:
        server.berth(command, name)
        assert server.api.sandbox(sandbox)["state"] == state
    refused = server.berth("exec", name, "--", "true", check=False)
    assert refused.returncode == 125 and "berth wake" in refused.stderr
    server.berth("wake", name)
    assert server.berth("exec", name, "printenv", "GREETING").stdout == "x y\n"

    removed = server.berth("rm", "nobody", name, check=False)
    assert removed.returncode == 125 and "nobody" in removed.stderr
    assert name not in names(server)


def test_stop_and_start_keep_the_disk_and_the_logs(server, sandbox):
    server.berth("exec", sandbox, "sh", "-c", "echo kept | tee /note")
    server.berth("stop", sandbox)
    assert server.berth("logs", sandbox).stdout == "kept\n"
    server.berth("start", sandbox)
    assert server.berth("exec", sandbox, "cat", "/note").stdout == "kept\n"


def test_exec_passes_on_bytes_streams_and_options(server, sandbox):
    data = random.Random(1).randbytes(3 << 20)
    assert server.berth("exec", "-i", sandbox, "cat", input=data).stdout == data
    assert server.berth("exec", sandbox, "cat", input="not passed on").stdout == ""

    options = ["-u", "user", "-w", "/tmp", "-e", "PASSED"]
    script = 'echo "$(id -un) $PWD $PASSED"; echo error >&2; exit 3'
    result = server.berth(
        "exec", *options, sandbox, "sh", "-c", script, env={"PASSED": "on"}, check=False
    )
    assert (result.returncode, result.stdout, result.stderr) == (3, "user /tmp on\n", "error\n")


def test_loopback_never_goes_through_a_proxy(server, sandbox):
    # The server itself would refuse to be a proxy.
    proxies = {"http_proxy": server.url, "ALL_PROXY": server.url, "no_proxy": "", "NO_PROXY": ""}
    assert server.berth("exec", sandbox, "echo", "direct", env=proxies).stdout == "direct\n"


def test_exit_codes(server, sandbox):
    for arguments, code, message in [
        (["no-such-program"], 127, "no-such-program"),
        (["/etc/passwd"], 126, "/etc/passwd"),
        (["--timeout", "1s", "sleep", "300"], 124, "timed out"),
        (["--user", "stranger", "true"], 125, "stranger"),
        (["--workdir", "/nowhere", "true"], 125, "/nowhere"),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
    ]:
        result = server.berth("exec", sandbox, *arguments, check=False)
        assert result.returncode == code and message in result.stderr, result


def test_running_out_of_memory_is_reported(server, sandbox):
    result = server.berth("exec", sandbox, "tail", "/dev/zero", check=False)
    assert result.returncode == 137 and "out of memory" in result.stderr


def test_signals_are_passed_on(server, sandbox):
    script = "trap 'echo usr1' USR1; trap 'exit 7' INT; echo ready; while :; do sleep 0.1; done"
    client = server.spawn("exec", sandbox, "sh", "-c", script)
    assert client.stdout.readline() == b"ready\n"
    client.send_signal(signal.SIGUSR1)
    assert client.stdout.readline() == b"usr1\n"
    client.send_signal(signal.SIGINT)
    assert client.wait(scaled(30)) == 7


def test_a_second_interrupt_kills_a_stubborn_command(server, sandbox):
    script = "trap 'echo no' INT; echo ready; while :; do sleep 0.1; done"
    client = server.spawn("exec", sandbox, "sh", "-c", script)
    for expected in (b"ready\n", b"no\n"):
        assert client.stdout.readline() == expected
        client.send_signal(signal.SIGINT)
    assert client.wait(scaled(30)) == 130
    wait_until(lambda: not running(server, sandbox), "the command to end")


def test_a_slow_reader_holds_the_command_back_and_a_closed_one_ends_it(server, sandbox):
    client = server.spawn("exec", sandbox, "yes")
    assert client.stdout.readline() == b"y\n"
    written = f"grep wchar /proc/{running(server, sandbox)[0]['pid']}/io"
    wait_until(
        lambda: len(set(server.api.output(sandbox, f"{written}; sleep 1; {written}").split())) == 2,
        "the command to stall",
    )
    client.stdout.close()
    assert client.wait(scaled(30)) == 141
    wait_until(lambda: not running(server, sandbox), "the command to end")


def test_a_detached_command_is_listed_followed_and_killed(server, sandbox):
    script = "echo out; echo err >&2; exec sleep 300 # \x1b[2J"
    process = server.berth("exec", "-d", sandbox, "sh", "-c", script).stdout.strip()
    follower = server.spawn("logs", "-f", sandbox)
    assert (follower.stdout.readline(), follower.stderr.readline()) == (b"out\n", b"err\n")
    table = server.berth("ps", sandbox).stdout
    assert process[-12:] in table and "\x1b" not in table
    assert server.berth("logs", sandbox, process).stdout == "out\n"

    server.berth("kill", "-s", "term", sandbox, process[-12:])
    assert follower.wait(scaled(30)) == 0
    assert running(server, sandbox) == []
    assert "(143)" in server.berth("ps", "-a", sandbox).stdout
    assert server.berth("attach", sandbox, check=False).returncode == 143


def test_attach_feeds_a_detached_command(server, sandbox):
    server.berth("exec", "-d", "-i", sandbox, "tr", "a-z", "A-Z")
    assert server.berth("attach", "-i", sandbox, input="hello\n").stdout == "HELLO\n"


def test_run_copies_runs_and_deletes(server, tmp_path):
    (tmp_path / "task.sh").write_text("echo done; exit 5")
    options = ["--name", "task", "--copy", f"{tmp_path}:/work", "-w", "/work"]
    result = server.berth("run", *options, "--", "sh", "task.sh", check=False)
    assert (result.returncode, result.stdout, result.stderr) == (5, "done\n", "")
    assert server.berth("run", "--name", "task", "missing", check=False).returncode == 127
    assert "task" not in names(server)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_run_deletes_its_sandbox_after_a_signal(server, number):
    client = server.spawn("run", "--name", "doomed", "sh", "-c", "echo ready; exec sleep 300")
    assert client.stdout.readline() == b"ready\n"
    assert "doomed" in names(server)
    client.send_signal(number)
    if number == signal.SIGKILL:
        wait_until(lambda: "doomed" not in names(server), "the sandbox to go")
    else:
        assert client.wait(scaled(60)) == 128 + number
        assert "doomed" not in names(server)


def test_run_deletes_a_sandbox_that_is_still_being_made(server, tmp_path):
    os.mkfifo(tmp_path / "endless")
    client = server.spawn("run", "--name", "early", "--copy", f"{tmp_path}/endless:/x", "true")
    wait_until(lambda: "early" in names(server), "the sandbox to appear")
    client.send_signal(signal.SIGINT)
    assert client.wait(scaled(60)) == 130
    assert "early" not in names(server)


def test_run_detached_keeps_its_sandbox(server):
    sandbox = server.berth("run", "-d", "--", "sleep", "300").stdout.strip()
    assert [process["command"] for process in running(server, sandbox)] == [["sleep", "300"]]
    server.berth("rm", sandbox)


def describe_tree(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mode)

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


def test_cp_round_trips_a_folder(server, sandbox, tmp_path):
    source = tmp_path / "project"
    (source / ("deep" * 40) / "empty").mkdir(parents=True)
    (source / "large").write_bytes(random.Random(2).randbytes(2 << 20))
    (source / "caf\u00e9 & more").write_bytes(b"")
    (source / os.fsdecode(b"latin-\xe9")).write_text("not UTF-8")
    (source / "large").chmod(0o755)
    (source / "link").symlink_to("/etc/passwd")

    server.berth("cp", source, f"{sandbox}:/new/name")
    server.berth("cp", f"{sandbox}:/new/name", tmp_path / "back")
    assert describe_tree(tmp_path / "back") == describe_tree(source)

    server.berth("cp", source, f"{sandbox}:/tmp")
    server.berth("cp", f"{sandbox}:/tmp/project", tmp_path / "back")
    assert describe_tree(tmp_path / "back" / "project") == describe_tree(source)

    server.berth("cp", f"{source}/.", f"{sandbox}:/tmp")
    assert server.api.output(sandbox, "stat -c %a /tmp /tmp/large") == "1777\n755\n"


def test_cp_of_single_files(server, sandbox, tmp_path):
    (tmp_path / "a:b").write_text("content")
    server.berth("cp", "-u", "user", tmp_path / "a:b", f"{sandbox}:")
    assert server.api.output(sandbox, "stat -c %U /home/user/a:b") == "user\n"
    server.berth("cp", "-", f"{sandbox}:/piped", input="piped")
    assert server.berth("cp", f"{sandbox}:/piped", "-").stdout == "piped"

    server.api.output(sandbox, "chmod 4755 /piped; mkdir /real; ln -s /real /alias")
    server.berth("cp", f"{sandbox}:/piped", tmp_path)
    assert (tmp_path / "piped").stat().st_mode & 0o7700 == 0o700
    server.berth("cp", tmp_path / "piped", f"{sandbox}:/alias")
    server.berth("cp", f"{sandbox}:/alias", tmp_path)
    assert (tmp_path / "alias" / "piped").read_text() == "piped"

    missing = server.berth("cp", f"{sandbox}:/missing", tmp_path / "piped", check=False)
    assert missing.returncode == 125 and "/missing" in missing.stderr
    assert (tmp_path / "piped").read_text() == "piped"


def test_a_cut_download_leaves_the_old_file(server, sandbox, tmp_path):
    (tmp_path / "file").write_text("old")
    server.api.output(sandbox, "truncate -s 4G /file")
    client = server.spawn("cp", f"{sandbox}:/file", tmp_path)
    wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob(".*")), "the download to begin")
    server.api.delete(sandbox)
    assert client.wait(scaled(60)) == 125
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_a_name_that_is_in_use_or_blank_is_refused(tidy):
    racers = [tidy.spawn("create", "--name", "twin-2") for _ in range(3)]
    assert sorted(racer.wait(scaled(120)) for racer in racers) == [0, 125, 125]
    for name, complaint in ("twin-2", "berth rm"), (" \t", "only spaces"):
        for command in ["create"], ["run", "true"], ["fork", "twin-2"]:
            refused = tidy.berth(command[0], "--name", name, *command[1:], check=False)
            assert (refused.returncode, complaint in refused.stderr) == (125, True), command
    assert "twin-2" in tidy.berth("fork", "-n2", "--name", "twin", "twin-2", check=False).stderr
    assert (names(tidy), tidy.api.snapshots()) == (["twin-2"], [])

    # SPACE's clients may use a name twice.
    tidy.api.create(name="twin-2")
    assert names(tidy) == ["twin-2"] * 2


@pytest.mark.parametrize("action", ["rollback", "kill"])
def test_a_command_whose_vm_ended_first_is_berths_failure(tidy, action):
    server, sandbox = tidy, tidy.api.create()
    fields = {"snapshot_name": tidy.api.snapshot(sandbox)} if action == "rollback" else {}
    script = "echo up; sleep 300"
    clients = [
        server.spawn("exec", sandbox, "sh", "-c", script),
        server.spawn("ssh", sandbox, script),
    ]
    assert [client.stdout.readline() for client in clients] == [b"up\n"] * 2
    server.api.act(sandbox, action, **fields)
    for client in clients:
        assert client.wait(scaled(60)) == 125
        assert b"its VM ended first" in client.stderr.read()
    assert "(1)" not in server.berth("ps", "-a", sandbox).stdout
