from bare import time_restores
from rig import Client, Rig, Row, at_once, first_reply

COUNT = 50


def create(client: Client, _: int) -> str:
    sandbox: str = client.post("/v1/sandboxes", {"template": "base"})["sandbox_id"]
    first_reply(client, sandbox)
    return sandbox


def make(rig: Rig) -> Row:
    server = rig.server(0)

    def burst() -> float:
        elapsed, sandboxes = at_once(server, COUNT, create)
        for sandbox in sandboxes:
            server.api.delete(sandbox)
        return elapsed

    return Row(
        f"{COUNT} creates at once, pool miss",
        burst,
        f"{COUNT} bare restores",
        lambda: time_restores(rig.base, COUNT),
        1.2,
        rounds=3,
    )
