"""Random work on a folder and its sandboxes, beside a model of what each pull and push must do.

In the model a file is a tuple of words, or None. On disk the words stand far enough apart for git
to merge each by itself.
"""

import hashlib
import random
import subprocess
import time
from dataclasses import dataclass, field

import pytest
from harness import scaled
from harness.workspace import GIT_ENV

NAMES = ["a", "b", "new", "sub/c", "sub/d", "sub/new"]
COMMITTED = ["a", "sub/c"]
WORDS = 3
CONFLICT = "conflict"


def render(words):
    return "".join(
        f"{word}\n" + "".join(f"-{i}{j}\n" for j in range(4)) for i, word in enumerate(words)
    )


def parse(text):
    return None if text is None else tuple(w for w in text.split() if not w.startswith("-"))


def merge(base, target, source):
    if target in (base, source):
        return source
    if None in (base, target, source):
        return CONFLICT
    triples = list(zip(base, target, source, strict=True))
    if any(len(set(triple)) == 3 for triple in triples):
        return CONFLICT
    return tuple(t if s == b else s for b, t, s in triples)


@dataclass(eq=False)
class Sync:
    is_pull: bool
    moved: dict  # {name: (old base, new base)}
    applied: dict = field(default_factory=dict)  # {name: (before, after)} on the host
    is_undone: bool = False


@dataclass
class Guest:
    files: dict
    syncs: list  # those that its disk knows of
    adopted: list = field(default_factory=list)  # the pulls among them that were rolled back
    pulled: list = field(default_factory=list)  # its syncs as of its own latest pull
    unsynced: set = field(default_factory=set)

    def copy(self):
        return Guest(dict(self.files), list(self.syncs), list(self.adopted))

    def rolled_back(self):
        """What these pulls brought is still in the folder, so its absence is a change."""
        return [s for s in self.pulled if s.is_pull and not s.is_undone and s not in self.syncs]

    def note(self, sync):
        if sync.moved or self.rolled_back():
            self.adopted += self.rolled_back()
            self.syncs += [*self.rolled_back(), sync]
            self.pulled = list(self.syncs) if sync.is_pull else self.pulled

    def base(self):
        """What the guest had in common with the folder, as if no undone pull had happened."""
        base = dict.fromkeys(NAMES)
        for sync in self.syncs + self.rolled_back():
            for name, (old, new) in {} if sync.is_undone else sync.moved.items():
                carried = merge(old, base[name], new)
                if sync.is_pull and sync not in self.adopted + self.rolled_back():
                    base[name] = new
                elif carried != CONFLICT:
                    base[name] = carried
                elif not sync.is_pull and base[name] is not None:
                    base[name] = new
        return base


class Day:
    def __init__(self, project, seed):
        self.project, self.api, self.random = project, project.server.api, random.Random(seed)
        self.host, self.count, self.pulls, self.snapshots = dict.fromkeys(NAMES), 0, [], {}
        # What a kill leaves depends on the machine, and must not change the steps that follow.
        self.longest, self.timing = 0.1, random.Random(seed)
        for name in NAMES:
            if "new" not in name:
                self.set_host(name, self.edited(None, "user"))
        self.committed = {name: self.host[name] for name in COMMITTED}
        project.sh(f"git init -q; git add {' '.join(COMMITTED)}")
        box = project.berth("create", "--workspace", ".").stdout.strip()
        digest = hashlib.sha256(bytes(project.folder)).hexdigest()
        self.records = project.server.home / "workspaces/folders" / digest / "pulls"
        first = Sync(False, {name: (None, words) for name, words in self.host.items()})
        self.guests = {box: Guest(dict(self.host), [first])}

    def edited(self, words, author):
        self.count += 1
        if words is None:
            return tuple(f"{author}{self.count}.{i}" for i in range(WORDS))
        if self.random.random() < 0.15:
            return None
        at = self.random.randrange(WORDS)
        return (*words[:at], f"{author}{self.count}", *words[at + 1 :])

    def set_host(self, name, words):
        self.host[name] = words
        if words is None:
            (self.project / name).unlink()
        else:
            self.project.write({name: render(words)})

    def set_guest(self, box, name, words):
        self.guests[box].files[name] = words
        self.guests[box].unsynced.add(name)
        script = 'mkdir -p sub; printf %s "$1" >$0' if words else "rm $0"
        self.api.output(box, ["sh", "-ec", script, name, render(words or ())])

    def read_host(self):
        tree = self.project.tree()
        assert set(tree) <= set(NAMES)
        return {name: parse(tree.get(name)) for name in NAMES}

    def read_guest(self, box):
        script = "for f; do if [ -e $f ]; then cat $f; else printf none; fi; printf ,; done"
        texts = self.api.output(box, ["sh", "-c", script, "sh", *NAMES]).split(",")
        return {n: parse(None if t == "none" else t) for n, t in zip(NAMES, texts, strict=False)}

    def run(self, *arguments, code=0):
        """All that the user has written must afterwards be in the folder, or be kept."""
        # A killed pull may have left a draft, which must be gone by the end of the step.
        texts = [text for name, text in self.project.tree().items() if name in NAMES]
        before = {word for word in "".join(texts).split() if "user" in word}
        start = time.monotonic()
        self.project.changes(*arguments, code=code)
        self.longest = time.monotonic() - start
        self.check_recoverable(before)

    def check_recoverable(self, words):
        kept = [*self.records.glob("*/kept/**/*"), *self.records.glob("*/undone/**/*")]
        texts = [*self.project.tree().values(), *(p.read_text() for p in kept if p.is_file())]
        assert words <= set("".join(texts).split())

    def kill_one(self, *arguments):
        before = {w for words in self.host.values() for w in words or () if "user" in w}
        journal = self.records / f"{len(list(self.records.glob('*'))) + 1}/pull.json"
        client = self.project.server.spawn(*arguments, env=GIT_ENV, stdout=subprocess.DEVNULL)
        if arguments[0] == "pull":
            # Chance alone would hardly ever hit the moment at which the folder changes.
            while client.poll() is None and not journal.exists():
                pass
        else:
            time.sleep(self.timing.uniform(0.2, 1) * self.longest)
        client.kill()
        client.communicate(timeout=scaled(60))
        self.check_recoverable(before)

    def carry(self, base, target, source, winner):
        """{name: result} for each file that the source has changed."""
        results = {n: merge(base[n], target[n], source[n]) for n in NAMES if source[n] != base[n]}
        return {n: winner[n] if winner and r == CONFLICT else r for n, r in results.items()}

    def choose_winner(self, guest):
        return self.random.choice(
            [([], None), (["--keep-local"], self.host), (["--keep-sandbox"], guest.files)]
        )

    def edit_host(self, _):
        name = self.random.choice(NAMES)
        self.set_host(name, self.edited(self.host[name], "user"))

    def edit_guest(self, box):
        name = self.random.choice(NAMES)
        self.set_guest(box, name, self.edited(self.guests[box].files[name], "agent"))

    def pull(self, box, is_killed=False):
        guest, base = self.guests[box], self.guests[box].base()
        options, winner = self.choose_winner(guest)
        results = self.carry(base, self.host, guest.files, winner)
        if self.random.random() < 0.4:
            options = [*options, "--delete"]
        else:
            lost = {n for n, r in results.items() if r is None and self.host[n] is not None}
            results = {
                n: r
                for n, r in results.items()
                if n not in lost or self.host[n] == self.committed.get(n)
            }
        if is_killed:
            self.kill_one("pull", box, *options)
            is_cut = "cut short" in self.project.berth("push", "-n", box, check=False).stderr
            print("cut" if is_cut else "not cut")
            if is_cut and self.timing.random() < 0.5:
                guest.pulled = guest.syncs + guest.rolled_back()
                guest.unsynced.clear()
                return self.run("pull", "--undo")
        self.run("pull", box, *options, code=int(CONFLICT in results.values()))
        guest.unsynced.clear()
        if CONFLICT not in results.values():
            applied = {n: (self.host[n], r) for n, r in results.items() if r != self.host[n]}
            sync = Sync(True, {n: (base[n], guest.files[n]) for n in results}, applied)
            guest.note(sync)
            self.pulls += [sync] if applied else []
            self.host.update(results)
        return None

    def push(self, box, is_killed=False):
        guest, base = self.guests[box], self.guests[box].base()
        options, winner = self.choose_winner(guest)
        results = self.carry(base, guest.files, self.host, winner)
        if is_killed:
            self.kill_one("push", box, *options)
        self.run("push", box, *options, code=int(CONFLICT in results.values()))
        if CONFLICT not in results.values():
            guest.note(Sync(False, {n: (base[n], self.host[n]) for n in results}))
            guest.files.update(results)

    def kill_pull(self, box):
        self.pull(box, True)

    def kill_push(self, box):
        self.push(box, True)

    def undo(self, _):
        if not self.pulls:
            return self.run("pull", "--undo", code=125)
        sync = self.pulls.pop()
        self.run("pull", "--undo", "--keep-local")
        sync.is_undone = True
        for name, (before, after) in sync.applied.items():
            if (result := merge(after, self.host[name], before)) != CONFLICT:
                self.host[name] = result
        return None

    def fork(self, box):
        if len(self.guests) == 3:
            gone = self.random.choice([other for other in self.guests if other != box])
            self.api.delete(gone)
            del self.guests[gone]
        (child,) = self.api.fork(box)
        self.guests[child] = self.guests[box].copy()

    def snapshot(self, box):
        if len(self.snapshots) == 2:
            oldest = next(iter(self.snapshots))
            self.api.checked("DELETE", f"/v1/snapshots/{oldest}")
            del self.snapshots[oldest]
        self.snapshots[self.api.snapshot(box)] = self.guests[box].copy()

    def roll_back(self, box):
        if self.snapshots:
            snapshot = self.random.choice(list(self.snapshots))
            self.api.act(box, "rollback", snapshot_name=snapshot)
            guest = self.snapshots[snapshot].copy()
            guest.pulled = self.guests[box].pulled
            self.guests[box] = guest

    def kill_vm(self, box):
        guest = self.guests[box]
        self.api.act(box, "kill")
        self.api.act(box, "start")
        guest.files.update(
            {n: words for n, words in self.read_guest(box).items() if n in guest.unsynced}
        )
        for name in [name for name, words in guest.files.items() if words == ()]:
            listed = self.project.berth("pull", "-n", box, check=False).stdout.splitlines()
            assert f"changed  {name}" not in listed and f"merged   {name}" not in listed
            self.set_guest(box, name, self.edited(None, "agent"))

    def step(self):
        weights = {
            self.edit_host: 22,
            self.edit_guest: 22,
            self.pull: 14,
            self.push: 12,
            self.undo: 6,
            self.kill_pull: 6,
            self.kill_push: 4,
            self.fork: 4,
            self.snapshot: 4,
            self.roll_back: 4,
            self.kill_vm: 2,
        }
        (action,) = self.random.choices(list(weights), list(weights.values()))
        box = self.random.choice(list(self.guests))
        print(action.__name__, box)
        action(box)
        assert self.read_host() == self.host
        if action not in (self.edit_host, self.edit_guest, self.undo):
            assert self.read_guest(box) == self.guests[box].files


@pytest.mark.parametrize(
    "steps", [50, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])]
)
def test_a_random_day_loses_nothing_and_goes_as_the_model_says(project, steps):
    day = Day(project, steps)
    for _ in range(steps):
        day.step()
