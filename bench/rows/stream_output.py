from rig import Rig, Row, timed
from throughput import MIB, ROUNDS, SIZE, TARGET, drain

COMMAND = ["dd", "if=/dev/zero", "bs=64k", f"count={MIB * 16}", "status=none"]


def make(rig: Rig) -> Row:
    server, sandbox, bare = rig.pair()
    return Row(
        f"{MIB} MiB of output, as events",
        timed(server, lambda client: drain(client.stream(sandbox, *COMMAND), SIZE * 4 // 3)),
        "over the bare link",
        lambda: bare.time("run", *COMMAND),
        TARGET,
        rounds=ROUNDS,
    )
