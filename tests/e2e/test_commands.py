"""Commands: their bytes, their ends, their limits, and their output across every kind of break."""

import base64
import itertools
import random
import threading
import time

import pytest
from harness import ApiError, collect, read_events, wait_until

pytestmark = pytest.mark.threads

MIB = 1 << 20
# Numbers lines for as long as it is left to, so that output is in flight at any instant.
COUNTER = "i=0; until [ -e /tmp/enough ]; do i=$((i+1)); echo $i; done; echo total $i >&2"


@pytest.fixture(scope="module")
def box(server):
    shared = server.api.create(resources={"memory_mib": 512})
    yield shared
    server.api.delete(shared)


def numbers(last, ending=b"\n"):
    return b"".join(b"%d%s" % (number, ending) for number in range(1, last + 1))


def process_path(command):
    return f"/v1/sandboxes/{command['sandbox_id']}/processes/{command['process_id']}"


def logged(api, command, after=None, follow=False):
    response = api.checked(
        "GET",
        process_path(command) + "/events",
        params={"follow": str(follow).lower()},
        headers={"Last-Event-ID": None if after is None else str(after)},
        stream=True,
    )
    return collect(read_events(response))


def await_exit(api, command):
    return wait_until(lambda: api.get(process_path(command)).get("exit_status"), "the exit", 120)


def await_output(api, command):
    """Until more is logged than is now."""
    after = max(ids(logged(api, command)), default=None)
    wait_until(lambda: logged(api, command, after).stdout, "more output")


def ids(outcome):
    return [event["id"] for event in outcome.events if "id" in event]


def resyncs(outcome):
    return [event["reason"] for event in outcome.events if event["type"] == "resync_required"]


def count_running(api, sandbox, name):
    script = f"cat /proc/[0-9]*/comm 2>/dev/null | grep -cx {name}"
    return int(api.run(sandbox, script).stdout)


def assert_counted_once(outcome):
    assert outcome.exit_code == 0
    assert outcome.stdout == numbers(int(outcome.stderr.split()[1]))
    assert not resyncs(outcome)
    assert ids(outcome) == sorted(set(ids(outcome)))


def test_bytes_are_not_treated_as_text(api, box):
    every_byte = "".join(f"\\{value:03o}" for value in range(256))
    outcome = api.run(box, f"printf '\\342'; sleep 0.2; printf '\\202\\254{every_byte}'")
    assert outcome.stdout == "€".encode() + bytes(range(256))


@pytest.mark.parametrize("terminal", [False, True])
def test_a_slow_reader_gets_every_line_before_the_exit(api, box, terminal):
    def slowly(events):
        for index, event in enumerate(events):
            if index < 20:
                time.sleep(0.1)
            yield event

    fields = {"pty": {"cols": 80, "rows": 24}} if terminal else {}
    with api.attach(api.command(box, ["seq", "1", "500000"], **fields)) as attachment:
        outcome = collect(slowly(attachment))
    assert outcome.stdout == numbers(500000, b"\r\n" if terminal else b"\n")
    assert [event["type"] for event in outcome.events[-2:]] == ["process_exited", "closed"]
    assert not outcome.exit["output_truncated"]


def test_streams_stay_apart_and_in_order(api, box):
    script = "for i in $(seq 1 2 999); do echo $i; echo $((i+1)) >&2; done; exit 3"
    outcome = api.run(box, script)
    assert list(map(int, outcome.stdout.split())) == list(range(1, 1000, 2))
    assert list(map(int, outcome.stderr.split())) == list(range(2, 1001, 2))
    assert outcome.exit_code == 3
    sequence = [event["seq"] for event in outcome.events if "data_base64" in event]
    assert sequence == list(range(1, len(sequence) + 1))


def test_the_exit_does_not_wait_for_children_and_they_can_still_write(api, sandbox):
    late_writer = "until [ -e /tmp/go ]; do sleep 0.1; done; seq 200000 && touch /tmp/done"
    assert api.output(sandbox, f"({late_writer}) & echo hi") == "hi\n"
    api.output(sandbox, "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.1; done", timeout="60s")

    assert api.output(sandbox, "sleep 300 & echo hi") == "hi\n"
    wait_until(lambda: count_running(api, sandbox, "sleep") == 1, "sleep to live on")
    assert api.run(sandbox, "yes & sleep 0.2; exit 7").exit_code == 7


def test_stdin_is_at_its_end_unless_asked_for(api, box):
    assert api.output(box, ["cat"]) == ""


def test_stdin_passes_ten_megabytes(api, box):
    data = random.Random(1).randbytes(10 * MIB)
    with api.attach(api.command(box, ["cat"], stdin=True)) as attachment:

        def feed():
            for start in range(0, len(data), 100_000):
                attachment.write(data[start : start + 100_000])
            attachment.send("close_stdin")

        feeder = threading.Thread(target=feed)
        feeder.start()
        outcome = collect(attachment)
        feeder.join()
    assert outcome.exit_code == 0
    assert outcome.stdout == data


def test_resent_input_is_dropped_also_after_a_wake(api, sandbox):
    command = api.command(sandbox, ["cat"], stdin=True)
    with api.attach(command) as attachment:
        attachment.write(b"one ", offset=0)
        assert attachment.expect("input_accepted")["stdin_offset"] == 4
    api.act(sandbox, "suspend")
    api.act(sandbox, "wake")
    with api.attach(command) as attachment:
        assert attachment.expect("attached")["stdin_offset"] == 4
        attachment.write(b"one two", offset=0)
        attachment.send("close_stdin")
        assert collect(attachment).stdout == b"one two"


def test_a_terminal_has_a_size_and_takes_keys(api, box):
    script = "trap 'stty size' WINCH; stty size </dev/tty; echo $TERM; while :; do sleep 0.1; done"
    with api.attach(api.command(box, script, pty={"cols": 100, "rows": 30})) as attachment:
        attachment.read_until(b"30 100\r\nxterm-256color")
        attachment.send("resize", cols=90, rows=20)
        attachment.read_until(b"20 90")
        attachment.write(b"\x03")
        assert attachment.expect("process_exited")["exit_code"] == 130


@pytest.mark.parametrize(
    "hog",
    [
        ["python3", "-c", "bytearray(b'x') * (1 << 30)"],
        pytest.param(["bash", "-c", "f() { f | f & wait; }; f"], marks=pytest.mark.slow),
    ],
    ids=["memory", "forks"],
)
def test_a_hog_dies_alone(api, make_sandbox, hog):
    sandbox = make_sandbox(resources={"memory_mib": 512})
    bystander = api.command(sandbox, ["sleep", "600"], detach=True)
    outcome = api.run(sandbox, hog)
    assert (outcome.exit_code, outcome.exit["out_of_memory"]) == (137, True)
    after = api.run(sandbox, "exit 1")
    assert (after.exit_code, after.exit["out_of_memory"]) == (1, False)
    assert "exit_status" not in api.get(process_path(bystander))


def test_a_timeout_kills_the_whole_tree(api, sandbox):
    outcome = api.run(sandbox, "setsid sleep 300 & echo begun; sleep 300", timeout="2s")
    assert (outcome.exit_code, outcome.exit["status"]) == (124, "timed_out")
    assert outcome.text == "begun\n"
    wait_until(lambda: count_running(api, sandbox, "sleep") == 0, "the tree to die")
    assert api.output(sandbox, "echo in time", timeout="600s") == "in time\n"


def test_a_signal_is_reported(api, box):
    command = api.command(box, ["sleep", "300"], detach=True)
    api.post(process_path(command) + ":signal", {"signal": 15})
    assert await_exit(api, command) == "signaled"
    assert api.get(process_path(command))["exit_code"] == 143


def test_user_folder_and_environment(api, make_sandbox):
    sandbox = make_sandbox(env={"A": "sandbox", "B": "sandbox"})
    script = 'id -un; pwd; echo "$HOME $USER $LOGNAME $A $B" >/dev/stdout'
    assert api.output(sandbox, script, user="user", env={"B": "x y"}).splitlines() == [
        "user",
        "/home/user",
        "/home/user user user sandbox x y",
    ]
    assert api.output(sandbox, "id -u; pwd", cwd="/etc") == "0\n/etc\n"


def test_a_command_inherits_nothing_of_the_agent(api, box):
    assert api.output(box, ["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    masks = api.output(box, ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]).split()
    assert [int(mask, 16) for mask in masks[1::2]] == [0, 0]


@pytest.mark.parametrize(
    ("argv", "fields", "status", "named"),
    [
        (["no-such-program"], {}, 404, "no-such-program"),
        (["/etc/passwd"], {}, 403, "/etc/passwd"),
        (["true"], {"cwd": "/no/such/folder"}, 400, "/no/such/folder"),
        (["true"], {"user": "stranger"}, 400, "stranger"),
    ],
)
def test_a_command_that_cannot_start_is_an_error(api, box, argv, fields, status, named):
    with pytest.raises(ApiError) as failure:
        api.run(box, argv, **fields)
    assert failure.value.response.status_code == status
    assert named in failure.value.response.text


def test_a_cursor_resumes_or_is_called_out(api, box):
    command = api.command(box, "for i in 1 2 3; do echo $i; sleep 0.2; done")
    whole = collect(api.events(command))
    first, *_, last = ids(whole)
    head = next(base64.b64decode(e["data_base64"]) for e in whole.events if e.get("id") == first)
    assert head + logged(api, command, first).stdout == whole.stdout
    assert (logged(api, command, last).stdout, logged(api, command, last).exit_code) == (b"", 0)

    for cursor, reason in (last + 1, "cursor_out_of_window"), (2, "cursor_replay_unavailable"):
        again = logged(api, command, cursor)
        assert (resyncs(again), again.stdout) == ([reason], whole.stdout)
        assert min(ids(again)) > cursor


def test_old_output_is_dropped_and_the_gap_reported(make_server):
    api = make_server(config={"process-output": "1", "sandbox-output": "2"}).api
    sandbox = api.create()
    expected = numbers(500000)
    commands = [api.command(sandbox, ["seq", "500000"]) for _ in range(4)]
    for command in commands:
        followed = collect(api.events(command))
        assert followed.stdout == expected
        assert not followed.exit["output_truncated"]

    kept = [logged(api, command) for command in commands]
    for outcome in kept:
        assert resyncs(outcome) == ["cursor_out_of_window"]
        assert outcome.exit["output_truncated"]
        assert expected.endswith(outcome.stdout)
    assert kept[0].stdout == b""
    assert len(kept[-1].stdout) > MIB * 0.9


def test_a_reader_resumes_after_a_server_restart(make_server):
    server = make_server()
    sandbox = server.api.create()
    command = server.api.command(sandbox, COUNTER)
    events = server.api.events(command)
    before = list(itertools.islice(events, 10))
    server.restart()
    server.api.output(sandbox, "touch /tmp/enough")
    rest = server.api.events(command, after=before[-1]["id"])
    assert_counted_once(collect(itertools.chain(before, rest)))


def test_output_crosses_pause_suspend_and_wake(api, sandbox):
    command = api.command(sandbox, COUNTER, detach=True)
    for action in "pause", "suspend", "suspend":
        await_output(api, command)
        api.act(sandbox, action)
        assert logged(api, command).stdout.startswith(b"1\n")
        api.act(sandbox, "wake")
    api.output(sandbox, "touch /tmp/enough")
    assert_counted_once(logged(api, command, follow=True))


@pytest.mark.direct("a cluster's VM ends with its keeper")
def test_output_crosses_a_killed_keeper(server, api, sandbox):
    command = api.command(sandbox, COUNTER, detach=True)
    for _ in range(3):
        await_output(api, command)
        keeper = server.keeper(sandbox)
        keeper.kill()
        wait_until(lambda old=keeper: server.keeper(sandbox) not in (None, old), "a new keeper")
    await_output(api, command)
    api.output(sandbox, "touch /tmp/enough")
    assert_counted_once(logged(api, command, follow=True))


@pytest.mark.parametrize(("action", "status"), [("stop", "signaled"), ("kill", "unknown")])
def test_output_outlives_the_vm(api, sandbox, action, status):
    command = api.command(sandbox, "echo kept; exec sleep 300", detach=True)
    wait_until(lambda: logged(api, command).stdout, "the output")
    api.act(sandbox, action)
    outcome = logged(api, command, follow=True)
    assert (outcome.text, outcome.exit["status"]) == ("kept\n", status)
