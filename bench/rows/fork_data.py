from forks import btrfs_server, fork_side
from rig import Rig, Row


def make(rig: Rig) -> Row:
    server = btrfs_server(rig)
    large, small = server.api.create(), server.api.create()
    for sandbox, size in ((large, 500), (small, 50)):
        # Past the guest's page cache, so that both have the same pages changed.
        server.api.output(
            sandbox, f"yes | dd of=/root/data bs=1M count={size} iflag=fullblock oflag=direct"
        )
    return Row(
        "Fork with 500 MiB on disk",
        fork_side(server, large),
        "with 50 MiB",
        fork_side(server, small),
        1.2,
    )
