import contextlib
import time

from clusters import services_of
from harness import wait_until
from harness.cluster import PORT, Cluster
from harness.node import Node
from rig import Client, Rig, Row, first_reply


def make(rig: Rig) -> Row:
    cluster = Cluster(services_of(rig), config={"pool": 1})
    rig.row.enter_context(contextlib.closing(cluster)).start()
    nodes = [Node(node.home) for node in cluster.nodes]

    def settle() -> None:
        wait_until(lambda: all(node.call("node.info")["pool_ready"] for node in nodes), "", 300)

    def create() -> float:
        with cluster.fabric.hub.entered():
            client = Client(cluster, (cluster.replicas[0].address, PORT))
        with client:
            start = time.perf_counter()
            sandbox = client.post("/v1/sandboxes", {"template": "base"})["sandbox_id"]
            first_reply(client, sandbox)
            elapsed = time.perf_counter() - start
        cluster.api.delete(sandbox)
        settle()
        return elapsed

    settle()
    return Row(
        "Create to first reply in a cluster, pool hit",
        create,
        "direct mode",
        lambda: rig.time_create(1, first_reply),
        3,
    )
