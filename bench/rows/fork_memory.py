from forks import btrfs_server, fork_side
from rig import Rig, Row


def make(rig: Rig) -> Row:
    server = btrfs_server(rig)
    large, small = (server.api.create(resources={"memory_mib": size}) for size in (4096, 512))
    return Row(
        "Fork with 4 GiB of memory",
        fork_side(server, large),
        "with 512 MiB",
        fork_side(server, small),
        1.5,
    )
