from rig import Rig, Row, run_true, timed


def make(rig: Rig) -> Row:
    server, sandbox, bare = rig.pair()
    return Row(
        "A command's round trip",
        timed(server, lambda client: run_true(client, sandbox)),
        "over the bare link",
        lambda: bare.time("run", "true"),
        1.25,
    )
