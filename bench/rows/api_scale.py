import contextlib
import os
import shutil
import sqlite3
import uuid

from harness import Server
from rig import Client, Rig, Row, Side, timed


def with_stored(rig: Rig, count: int) -> Side:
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
        for path in "?limit=20", f"?ref=box-{target}", f"/sbx_{target}":
            client.request("GET", f"/v1/sandboxes{path}").read()
        client.request("PATCH", f"/v1/sandboxes/sbx_{target}", {"metadata": {"a": "b"}}).read()

    rig.row.callback(unmake)
    return timed(server, calls)


def make(rig: Rig) -> Row:
    return Row(
        "List, find, get and update, 10,000 stored",
        with_stored(rig, 10_000),
        "with 1,000",
        with_stored(rig, 1000),
        1.3,
    )
