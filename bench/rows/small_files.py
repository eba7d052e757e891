import tempfile
from pathlib import Path

from harness.images import layer, member
from rig import Rig, Row, timed

COUNT = 5000
FOLDER = "/root/small"
# Each side starts with nothing left to write back.
CLEAR = f"rm -rf {FOLDER}; sync"


def make(rig: Rig) -> Row:
    server, sandbox, bare = rig.pair()
    content = layer(*(member(f"{n // 50}/{n}.txt", b"%07d\n" % n * 128) for n in range(COUNT)))
    archive = Path(rig.row.enter_context(tempfile.TemporaryDirectory()), "small.tar")
    archive.write_bytes(content)
    path = f"/v1/sandboxes/{sandbox}/files/archive?path={FOLDER}"
    send = timed(server, lambda client: client.request("PUT", path, content).read())

    def durably() -> float:
        elapsed = send()
        server.api.output(sandbox, CLEAR)
        return elapsed

    def without_sync() -> float:
        elapsed = bare.time("unpack", archive, FOLDER)
        bare.time("run", "sh", "-c", CLEAR)
        return elapsed

    return Row(
        f"Copy in {COUNT:,} small files, durably",
        durably,
        "over the bare link, with no sync",
        without_sync,
        1.3,
        rounds=10,
    )
