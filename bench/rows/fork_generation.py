from forks import CHANGE_PAGES, btrfs_server, fork_side
from rig import Rig, Row


def make(rig: Rig) -> Row:
    server = btrfs_server(rig)
    first, last = server.api.create(), server.api.create()
    for _ in range(49):
        parent = last
        server.api.output(parent, CHANGE_PAGES)
        (last,) = server.api.fork(parent)
        server.api.delete(parent)
    return Row(
        "Fork in the 50th generation",
        fork_side(server, last),
        "in the first",
        fork_side(server, first),
        1.2,
    )
