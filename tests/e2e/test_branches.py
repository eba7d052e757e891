"""Snapshots, forks and rollbacks."""

import hashlib
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import collect, wait_until

pytestmark = pytest.mark.threads

COUNTER = "i=0; while :; do i=$((i+1)); echo $i > /dev/shm/n; echo $i; sleep 0.1; done"


@pytest.fixture(scope="module", params=["native", pytest.param("btrfs", marks=pytest.mark.slow)])
def any_filesystem(request, server, make_module_server):
    return server if request.param == "native" else make_module_server(disk=("btrfs", 4096))


@pytest.fixture
def host(any_filesystem):
    yield any_filesystem
    any_filesystem.api.clear()


def mark(api, sandbox, word):
    api.output(sandbox, f"echo {word} > /root/mark; echo {word} > /dev/shm/mark")


def marks(api, sandbox):
    return api.output(sandbox, "cat /root/mark /dev/shm/mark").split()


def reason(response):
    return {detail["key"]: detail["value"] for detail in response.json()["details"]}["reason"]


def test_processes_live_on_in_each_fork_with_an_identity_of_its_own(tidy):
    api = tidy.api
    parent = api.create(env={"KEPT": "1", "WHO": "parent"}, metadata={"team": "a"})
    counter = api.command(parent, COUNTER, detach=True)["process_id"]
    wait_until(lambda: api.run(parent, "test -s /dev/shm/n").exit_code == 0)

    children = api.fork(parent, count=2, name="try", env={"WHO": "child"})

    script = "hostname; head -c 16 /dev/urandom | base64; echo $KEPT $WHO"
    seen = [api.output(one, script).splitlines() for one in (parent, *children)]
    assert len({lines[0] for lines in seen}) == len({lines[1] for lines in seen}) == 3
    assert [lines[2] for lines in seen] == ["1 parent", "1 child", "1 child"]
    for number, child in enumerate(children, 1):
        shown = api.sandbox(child)
        assert (shown["name"], shown["metadata"]) == (f"try-{number}", {"team": "a"})
        assert shown["origin_sandbox_id"] == parent
        assert "state" not in api.get(f"/v1/sandboxes/{child}/processes/{counter}")
        api.output(child, 'n=$(cat /dev/shm/n); while [ "$(cat /dev/shm/n)" = "$n" ]; do :; done')


def test_a_rollback_keeps_the_id_and_restores_memory_and_disk(tidy):
    api = tidy.api
    box = api.create(name="box")
    mark(api, box, "good")
    tidy.berth("snapshot", "box", "--name", "before")
    mark(api, box, "bad")
    later = api.command(box, "sleep 999", detach=True)["process_id"]

    tidy.berth("rollback", "box", "before")

    assert marks(api, box) == ["good", "good"]
    assert api.get(f"/v1/sandboxes/{box}/processes/{later}")["state"] == "exited"
    for state in ("suspend", "stop"):
        mark(api, box, "bad")
        api.act(box, state)
        api.act(box, "rollback", snapshot_name="before", auto_restart=False)
        assert api.sandbox(box)["state"] == "suspended"
        api.act(box, "wake")
        assert marks(api, box) == ["good", "good"]


def test_snapshots_stand_alone_and_go_in_any_order(host):
    api = host.api
    box = api.create()
    taken = {}
    for word, state in (("one", "wake"), ("two", "pause"), ("three", "suspend")):
        mark(api, box, word)
        api.act(box, state)
        taken[word] = api.snapshot(box, name=word)
        api.act(box, "wake")
    assert [s["label"] for s in api.get(f"/v1/sandboxes/{box}/snapshots")["data"]] == [
        "three",
        "two",
        "one",
    ]
    assert (
        reason(api.request("POST", f"/v1/sandboxes/{box}:checkpoint", json={"name": "one"}))
        == "name_taken"
    )
    api.delete(box)

    for word in ("one", "three", "two"):
        (child,) = api.fork(taken[word])
        host.berth("snapshot", "rm", word)
        assert marks(api, child) == [word, word]
    assert not list(host.home.glob("node/snapshots/*"))


def test_a_forks_own_snapshot_goes_with_its_last_child(tidy):
    api = tidy.api
    first, second = api.fork(api.create(), count=2)
    api.delete(first)
    api.post("/v1/storage:collect")
    assert [snapshot["retention_tier"] for snapshot in api.snapshots()] == ["fork"]
    api.delete(second)
    wait_until(lambda: not api.snapshots() and not any(tidy.home.glob("node/snapshots/*")))


def test_a_repeated_fork_makes_its_children_once(tidy):
    api = tidy.api
    path, key = f"/v1/sandboxes/{api.create()}:fork", {"Idempotency-Key": "fork-once"}
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: api.post(path, {"count": 2}, headers=key), range(3)))
    assert len({tuple(child["sandbox_id"] for child in r["children"]) for r in replies}) == 1
    assert len(api.sandboxes()) == 3


def test_what_cannot_be_forked_or_rolled_back_says_why_and_leaves_nothing(tidy):
    api = tidy.api
    box = api.create()
    small = api.snapshot(api.create(resources={"memory_mib": 128, "disk_mib": 64}))
    back = f"/v1/sandboxes/{box}:rollback"
    assert reason(api.request("POST", back, json={"snapshot_name": small})) == "snapshot_mismatch"
    assert api.request("POST", back, json={"snapshot_name": "none"}).status_code == 404
    assert api.request("POST", f"/v1/sandboxes/{box}:fork", json={"count": 101}).status_code == 400

    api.act(box, "stop")
    failed = tidy.berth("fork", "-n", "2", box, check=False)
    assert (failed.returncode, failed.stdout) == (125, "")
    assert "start it first" in failed.stderr
    assert len(api.sandboxes()) == 2
    wait_until(lambda: [snapshot["id"] for snapshot in api.snapshots()] == [small])


@pytest.mark.parametrize("part", ["state", "memory", "disk"])
def test_a_damaged_snapshot_is_refused_by_name(tidy, part):
    api = tidy.api
    box = api.create()
    snapshot = api.snapshot(box)
    mark(api, box, "kept")
    name = snapshot.removeprefix("snap_")
    with tidy.find(f"node/snapshots/{name}/{part}")[0].open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")

    for arguments in (("fork", snapshot), ("rollback", box, snapshot), ("diff", snapshot)):
        result = tidy.berth(*arguments, check=False)
        assert result.returncode == 125 and f"snapshot {name} is damaged" in result.stderr, result
    assert [sandbox["id"] for sandbox in api.sandboxes()] == [box]
    assert marks(api, box) == ["kept", "kept"]


def test_periodic_snapshots_keep_the_newest(tidy):
    api = tidy.api
    box = api.create()
    manual = api.snapshot(box)
    tidy.berth("snapshot", box, "--every", "1s", "--keep", "2")
    assert api.sandbox(box)["snapshot_schedule"] == {"interval": "1s", "keep": 2}
    seen = set()

    def periodic():
        found = {s["id"] for s in api.snapshots() if s["id"] != manual}
        seen.update(found)
        return found

    wait_until(lambda: periodic() and len(seen) >= 4, "four snapshots")
    api.act(box, "enable_snapshots", interval="1h", keep=2)
    wait_until(lambda: periodic() == set(sorted(seen)[-2:]), "the older ones to go")
    tidy.berth("snapshot", box, "--every", "never")
    assert api.sandbox(box)["snapshot_schedule"] is None and len(periodic()) == 2
    api.delete(box)
    wait_until(lambda: [snapshot["id"] for snapshot in api.snapshots()] == [manual])


def test_the_tree_shows_the_family_and_what_is_deleted_in_it(tidy):
    api = tidy.api
    api.create(name="stranger")
    root = api.create(name="root")
    left, _ = api.fork(api.snapshot(root, name="warm"), count=2, name="try")
    api.fork(left, name="deep")
    api.delete(left)

    lines = tidy.berth("tree", "deep").stdout.splitlines()

    assert [re.sub(r"[0-9a-f]{12} |, \d+s ago", "", line) for line in lines] == [
        "root (running)",
        "`- warm (manual snapshot)",
        "   |- (deleted)",
        "   |  `- (fork snapshot)",
        "   |     `- deep (running)",
        "   `- try-2 (running)",
    ]
    assert "stranger" in tidy.berth("tree").stdout


@pytest.mark.fault
def test_the_clock_is_right_after_a_wake_a_fork_and_a_create(host):
    api = host.api
    box = api.create()
    api.act(box, "suspend")
    snapshot = api.snapshot(box)
    time.sleep(3)

    for start in (lambda: api.act(box, "wake") or box, lambda: api.fork(snapshot)[0], api.create):
        sandbox = start()
        before = time.time()
        told = float(api.output(sandbox, ["date", "+%s.%N"]))
        assert before - 1 < told < time.time() + 1


@pytest.mark.fault
def test_forks_share_nothing_that_they_write(host):
    api = host.api
    parent = api.create()
    api.output(parent, "echo parent > /root/data")
    children = api.fork(parent, count=2)
    for letter, child in zip("ab", children, strict=True):
        api.output(child, f"yes {letter} | head -c 50M > /root/data; sync")

    reread = "sync; echo 3 > /proc/sys/vm/drop_caches; md5sum < /root/data"
    contents = [b"parent\n", b"a\n" * (25 << 20), b"b\n" * (25 << 20)]
    for sandbox, content in zip((parent, *children), contents, strict=True):
        assert api.output(sandbox, reread).split()[0] == hashlib.md5(content).hexdigest()


@pytest.mark.fault
@pytest.mark.parametrize("rounds", [5, pytest.param(50, marks=pytest.mark.slow)])
def test_snapshots_in_mid_stream_lose_and_double_nothing(host, rounds):
    api = host.api
    box = api.create()
    script = "i=0; until [ -e /dev/shm/end ]; do i=$((i+1)); echo $i; done; echo last $i"
    command = api.command(box, script)

    def assert_whole(outcome):
        *numbers, last = outcome.text.splitlines()
        assert outcome.exit_code == 0 and last == f"last {numbers[-1]}"
        assert numbers == [str(n) for n in range(int(numbers[0]), int(numbers[-1]) + 1)]
        return int(numbers[0])

    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(collect, api.events(command))
        for number in range(rounds):
            (copy,) = api.fork(box)
            assert api.output(box, f"echo {number}") == f"{number}\n"
            api.output(copy, "touch /dev/shm/end")
            rest = host.berth("logs", "-f", copy, command["process_id"]).stdout.splitlines()
            numbers = [int(line) for line in rest[1:-1]]
            assert numbers == list(range(numbers[0], int(rest[-1].removeprefix("last ")) + 1))
            api.delete(copy)
        api.output(box, "touch /dev/shm/end")
        assert assert_whole(stream.result()) == 1


@pytest.mark.fault
def test_there_is_a_way_back_from_a_full_guest_disk(host):
    api = host.api
    box = api.create(resources={"memory_mib": 128, "disk_mib": 64})
    api.output(box, "echo precious > /root/file; cat /dev/zero > /root/filler; sync")
    assert api.run(box, "head -c 1M /dev/zero > /root/more").exit_code != 0
    api.act(box, "stop")
    assert "/root/filler" in host.berth("diff", box).stdout
    api.act(box, "start")
    assert host.berth("cp", f"{box}:/root/file", "-").stdout == "precious\n"
    api.output(box, "rm /root/filler && head -c 1M /dev/zero > /root/more")
