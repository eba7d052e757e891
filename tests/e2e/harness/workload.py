"""Random work on a server, and what it may hold afterwards by what was acknowledged."""

import base64
import contextlib
import random
import threading
import time
import uuid
from dataclasses import dataclass, replace

import requests

from .api import ApiError
from .images import layer, member
from .settings import wait_until

MOST_SANDBOXES = 3
MOST_SNAPSHOTS = 3
# Each is written to the disk and to memory. The command can be run twice with no harm.
WRITE = "cd /root; echo $0 >new && sync new && mv new mark && sync && echo $0 >/dev/shm/mark"
# What berth writes, with no sync by the guest. Each file holds one word, so many times.
FILES = ("a", "b", "c")
REPEATS = 300
READ = """echo "$(cat /root/mark),$(cat /dev/shm/mark)"
cd /root; for name in a b c; do cat put/$name || printf none; echo; done"""


@dataclass(frozen=True)
class Known:
    """What a sandbox or a snapshot may hold. An unanswered write leaves two possibilities."""

    disk: frozenset = frozenset({""})
    memory: frozenset = frozenset({""})
    state: str = "running"
    files: tuple = (frozenset({"none"}),) * len(FILES)

    def either(self, other):
        files = tuple(map(frozenset.union, self.files, other.files))
        return Known(self.disk | other.disk, self.memory | other.memory, "", files)

    def rebooted(self):
        return replace(self, memory=self.memory | {""})


class Workload:
    def __init__(self, server, seed, patience=180):
        self.server, self.api, self.patience = server, server.api, patience
        self.random = random.Random(seed)
        self.sandboxes, self.snapshots = {}, {}
        self.refusals, self.touched = 0, None

    def insist(self, method, path, body=None):
        """The answer to a request that is repeated, under one key, for as long as that is asked."""
        headers = {"Idempotency-Key": str(uuid.uuid4())}

        def attempt():
            with contextlib.suppress(requests.RequestException):
                response = self.api.request(method, path, json=body, headers=headers)
                if "disk" in response.text or response.status_code != 503:
                    return [response]
            return None

        (response,) = wait_until(attempt, f"{method} {path}", self.patience)
        assert response.status_code != 500, response.text
        return response

    def succeeds(self, handle):
        def ended():
            operation = self.insist("GET", f"/v1/operations/{handle['operation_id']}").json()
            return operation["state"] not in ("queued", "running") and operation

        operation = wait_until(ended, "the operation to end", self.patience)
        self.refusals += operation["state"] != "succeeded"
        return operation["state"] == "succeeded"

    def operate(self, method, path, body=None):
        """The handle, if it succeeded."""
        response = self.insist(method, path, body)
        self.refusals += not response.ok
        return response.json() if response.ok and self.succeeds(response.json()) else None

    def adopt(self, handle, known):
        if self.succeeds(handle):
            self.sandboxes[handle["sandbox_id"]] = replace(known, state="running")
        else:
            self.operate("DELETE", f"/v1/sandboxes/{handle['sandbox_id']}")

    def create(self):
        if (response := self.insist("POST", "/v1/sandboxes", {"template": "base"})).ok:
            self.adopt(response.json(), Known())

    def fork(self, collection, source, known):
        if (response := self.insist("POST", f"/v1/{collection}/{source}:fork", {})).ok:
            self.adopt(response.json()["children"][0], known)

    def write(self, box):
        word, old = frozenset({uuid.uuid4().hex}), self.sandboxes[box]
        self.sandboxes[box] = replace(old, disk=old.disk | word, memory=old.memory | word)
        with contextlib.suppress(requests.RequestException, ApiError):
            if self.api.run(box, ["sh", "-c", WRITE, *word]).exit_code == 0:
                self.sandboxes[box] = replace(old, disk=word, memory=word)

    def _send_files(self, box, way, content):
        route, encoded = f"/v1/sandboxes/{box}/files", base64.b64encode(content).decode()
        if way == "content":
            query = {"path": "/root/put/a", "parents": "true"}
            return self.api.request("PUT", f"{route}/content", params=query, data=content)
        if way == "batch":
            entries = [{"path": f"/root/put/{name}", "data_base64": encoded} for name in FILES]
            body = {"entries": entries, "parents": True}
            return self.api.request("POST", f"{route}:write_batch", json=body)
        archive = layer(*(member(name, content) for name in FILES))
        return self.api.request(
            "PUT", f"{route}/archive", params={"path": "/root/put"}, data=archive
        )

    def put(self, box):
        word, old = uuid.uuid4().hex, self.sandboxes[box]
        way = self.random.choice(["content", "batch", "archive"])
        count = 1 if way == "content" else len(FILES)
        new = replace(old, files=(frozenset({word}),) * count + old.files[count:])
        self.sandboxes[box] = replace(old.either(new), state=old.state)
        with contextlib.suppress(requests.RequestException):
            if self._send_files(box, way, word.encode() * REPEATS).ok:
                self.sandboxes[box] = new

    def move(self, box, action, state):
        old = self.sandboxes[box]
        moved = self.operate("POST", f"/v1/sandboxes/{box}:{action}")
        new = replace(old, state=state if moved else "")
        self.sandboxes[box] = new.rebooted() if action == "stop" else new

    def snapshot(self, box):
        response = self.insist("POST", f"/v1/sandboxes/{box}:checkpoint")
        if response.ok and self.succeeds(response.json()):
            self.snapshots[response.json()["snapshot_id"]] = self.sandboxes[box]
        elif response.ok:
            self.insist("DELETE", f"/v1/snapshots/{response.json()['snapshot_id']}")

    def roll_back(self, box, snapshot):
        old, new = self.sandboxes[box], replace(self.snapshots[snapshot], state="running")
        done = self.operate("POST", f"/v1/sandboxes/{box}:rollback", {"snapshot_name": snapshot})
        self.sandboxes[box] = new if done else old.either(new)

    def delete(self, box):
        assert self.operate("DELETE", f"/v1/sandboxes/{box}")
        del self.sandboxes[box]

    def forget(self, snapshot):
        assert self.insist("DELETE", f"/v1/snapshots/{snapshot}").ok
        del self.snapshots[snapshot]

    def step(self):
        if not self.sandboxes:
            return self.create()
        box = self.random.choice(list(self.sandboxes))
        known = self.sandboxes[box]
        moves = [("suspend", "suspended"), ("pause", "paused")]
        choices = [(self.write, box)] * 2 + [(self.put, box)] * 3
        choices += [(self.move, box, *move) for move in moves]
        choices += [(self.delete, box)] if len(self.sandboxes) > 1 else []
        choices += [(self.move, box, "stop", "stopped")] if self.random.random() < 0.3 else []
        choices += [(self.snapshot, box)] * 2 if len(self.snapshots) < MOST_SNAPSHOTS else []
        if len(self.sandboxes) < MOST_SANDBOXES:
            choices += [(self.create,), (self.fork, "sandboxes", box, known)]
        if self.snapshots:
            snapshot = self.random.choice(list(self.snapshots))
            choices += [(self.roll_back, box, snapshot), (self.forget, snapshot)]
            if len(self.sandboxes) < MOST_SANDBOXES:
                choices += [(self.fork, "snapshots", snapshot, self.snapshots[snapshot])]
        action, *arguments = self.random.choice(choices)
        print(action.__name__, *(a for a in arguments if isinstance(a, str)))
        self.touched = box if box in arguments else None
        return action(*arguments)

    def lose_vms(self):
        """What had a VM comes back from its disk, and says so; a paused one stays stopped."""
        for box, known in self.sandboxes.items():
            if known.state != "suspended":
                self.sandboxes[box] = replace(known.rebooted(), state="")

    def step_into_power_cut(self, delay, cut):
        """The cut comes before, during or after the step, so its sandbox may have any state."""
        self.lose_vms()
        with meanwhile(delay, cut):
            self.step()
        if known := self.sandboxes.get(self.touched):
            self.sandboxes[self.touched] = replace(known, state="")
        self.lose_vms()

    def check(self):
        """Leaves every sandbox running."""
        wait_until(self.server.ready, "the server")
        assert {box["id"] for box in self.insist("GET", "/v1/sandboxes").json()["data"]} == set(
            self.sandboxes
        )
        listed = self.api.snapshots()
        assert {s["id"] for s in listed if s["retention_tier"] == "manual"} == set(self.snapshots)
        for box, known in self.sandboxes.items():
            assert known.state in ("", self.api.sandbox(box)["state"])
            self.api.act(box, "start")
            marks, *files = self.api.output(box, READ).splitlines()
            disk, memory = marks.split(",")
            assert disk in known.disk and memory in known.memory, (box, known, disk, memory)
            for content, words in zip(files, known.files, strict=True):
                whole = {word if word == "none" else word * REPEATS for word in words}
                assert content in whole, (box, words, len(content), content[:40])
            self.sandboxes[box] = replace(known, state="running")

    def check_snapshots(self):
        for snapshot, known in list(self.snapshots.items()):
            self.fork("snapshots", snapshot, known)
        self.check()


@contextlib.contextmanager
def meanwhile(delay, action):
    failures = []

    def run():
        time.sleep(delay)
        try:
            action()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        thread.join()
    assert not failures
