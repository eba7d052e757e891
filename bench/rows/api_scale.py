import collections
import contextlib
import json
import os
import shutil
import sqlite3
import statistics
import time
import uuid

from harness import Server
from rig import Client, Rig, Row, Side, timed


def with_stored(rig: Rig, count: int, times: dict[str, list[float]]) -> Side:
    """One real stopped sandbox, and copies of its row and of its folder, made of hard links."""
    server = Server(config={"pool": 0})
    rig.row.enter_context(contextlib.closing(server)).start()
    model = server.api.create()
    server.api.act(model, "stop")
    server.shutdown()

    ids = [str(uuid.uuid4()) for _ in range(count - 1)]
    files = [path for path in server.folder(model).iterdir() if path.is_file()]
    with contextlib.closing(sqlite3.connect(server.home / "control/berth.db")) as database:
        columns = [column[1] for column in database.execute("PRAGMA table_info(sandboxes)")]
        own = {"id": ":id", "short_id": "substr(:id, -12)", "name": "'box-' || :id"}
        values = ", ".join(own.get(column, column) for column in columns)
        copy = f"INSERT INTO sandboxes SELECT {values} FROM sandboxes WHERE id = '{model[4:]}'"
        database.executemany(copy, [{"id": each} for each in ids])
        database.commit()
    for each in ids:
        server.folder(each).mkdir()
        for path in files:
            os.link(path, server.folder(each) / path.name)
    server.start()

    def unmake() -> None:
        server.shutdown()
        with contextlib.closing(sqlite3.connect(server.home / "control/berth.db")) as database:
            database.execute("DELETE FROM sandboxes WHERE name IS NOT NULL")
            database.commit()
        for each in ids:
            shutil.rmtree(server.folder(each))

    def calls(client: Client) -> None:
        target = ids[len(ids) // 2]
        requests = {
            "list": ("GET", "?limit=20", None),
            "find": ("GET", f"?ref=box-{target}", None),
            "get": ("GET", f"/sbx_{target}", None),
            "update": ("PATCH", f"/sbx_{target}", {"metadata": {"a": "b"}}),
        }
        for name, (method, path, body) in requests.items():
            start = time.perf_counter()
            reply = json.load(client.request(method, f"/v1/sandboxes{path}", body))
            times[name].append(time.perf_counter() - start)
            assert reply.get("data") != [], name

    rig.row.callback(unmake)
    return timed(server, calls)


def make(rig: Rig) -> Row:
    many: dict[str, list[float]] = collections.defaultdict(list)
    few: dict[str, list[float]] = collections.defaultdict(list)

    def each_call() -> str:
        ratios = (f"{n} {statistics.median(many[n]) / statistics.median(few[n]):.2f}" for n in few)
        return f"With 10,000 stored, each call's ratio is: {', '.join(ratios)}."

    return Row(
        "List, find, get and update, 10,000 stored",
        with_stored(rig, 10_000, many),
        "with 1,000",
        with_stored(rig, 1000, few),
        1.3,
        remark=each_call,
    )
