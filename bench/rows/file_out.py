from rig import Rig, Row, timed
from throughput import FILE, MIB, ROUNDS, TARGET, drain


def make(rig: Rig) -> Row:
    server, sandbox, bare = rig.pair()
    fill = ["dd", "if=/dev/zero", f"of={FILE}", "bs=1M", f"count={MIB}"]
    server.api.output(sandbox, fill)
    bare.time("run", *fill)
    path = f"/v1/sandboxes/{sandbox}/files/content?path={FILE}"
    return Row(
        f"Copy {MIB} MiB out",
        timed(server, lambda client: drain(client.request("GET", path))),
        "over the bare link",
        lambda: bare.time("download", FILE),
        TARGET,
        rounds=ROUNDS,
    )
