from rig import Rig, Row, timed
from throughput import FILE, MIB, ROUNDS, SIZE, TARGET


def make(rig: Rig) -> Row:
    server, sandbox, bare = rig.pair()
    path, content = f"/v1/sandboxes/{sandbox}/files/content?path={FILE}", bytes(SIZE)
    return Row(
        f"Copy {MIB} MiB in",
        timed(server, lambda client: client.request("PUT", path, content).read()),
        "over the bare link",
        lambda: bare.time("upload", SIZE, FILE),
        TARGET,
        rounds=ROUNDS,
    )
