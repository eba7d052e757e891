import json
import time

from rig import Client, Rig, Row, run_true

START = json.dumps({"process": {"cmd": "true"}}).encode()


def run_true_by_envd(client: Client, sandbox: dict[str, str]) -> None:
    headers = {
        "Content-Type": "application/connect+json",
        "E2b-Sandbox-Id": sandbox["sandboxID"],
        "E2b-Sandbox-Port": "49983",
        "X-Access-Token": sandbox["envdAccessToken"],
    }
    frame = b"\0" + len(START).to_bytes(4, "big") + START
    client.connection.request("POST", "/process.Process/Start", frame, headers)
    response = client.connection.getresponse()
    while head := response.read(5):
        event = json.loads(response.read(int.from_bytes(head[1:], "big"))).get("event", {})
        if "end" in event and not event["end"].get("exitCode"):
            return
    raise RuntimeError("true did not succeed")


def make(rig: Rig) -> Row:
    def time_e2b() -> float:
        server = rig.server(1)
        with Client(server) as client:
            start = time.perf_counter()
            run_true_by_envd(client, client.post("/v2/sandboxes", {"templateID": "base"}))
            elapsed = time.perf_counter() - start
        server.api.clear()
        rig.settle()
        return elapsed

    return Row(
        title="Create and run `true` on E2B's wire, pool hit",
        berth=time_e2b,
        baseline_name="the native API",
        baseline=lambda: rig.time_create(1, run_true),
        target=1.2,
    )
