import resource
import shutil
import sys
import time

import simulated_nodes
from clusters import services_of
from harness import Server, wait_until
from rig import Client, Rig, Row, Side
from simulated_nodes import SANDBOXES_EACH, address_of

ROUNDS = 30
# As simulated_nodes.id_of spells them.
FILL = """
INSERT INTO sandboxes (id, project, short_id, state, desired, observed, revision, holds_vm,
  template, template_digest, requested_vcpus, requested_memory_mib, requested_disk_mib, vcpus,
  memory_mib, disk_mib, created_at, updated_at, accessed_at, command_at, guest_at, node)
SELECT prefix || 'b000-' || lpad(to_hex(n), 12, '0'), 'default', lpad(to_hex(n), 12, '0'),
  'running', 'running', 'running', 1, 1, 'base', '', 0, 0, 0, 1, 512, 8192, 1, 1, 1, 1, 1,
  prefix || 'a000-' || lpad(to_hex(n / {each} * {each}), 12, '0')
FROM generate_series(0, {count} - 1) n,
  concat('00000000-', lpad(to_hex(n / {each}), 4, '0'), '-7000-') prefix;
ANALYZE"""


def replica_of(rig: Rig, nodes: int, port: int) -> Side:
    services = services_of(rig)
    namespace, database = services.namespace, services.postgres.new_database()
    simulator = namespace.spawn(sys.executable, simulated_nodes.__file__, services.folder, port)
    rig.row.callback(simulator.kill)
    flags = [f"--node={address_of(node)}:{port}" for node in range(nodes)]
    server = Server(config={"database": database, **services.keys("server")}, namespace=namespace)
    rig.row.callback(shutil.rmtree, server.scratch)
    rig.row.callback(server.kill)

    # Its first start makes the tables. The node at that address never answers.
    server.flags = [f"--node={address_of(0)}:1"]
    first = server.spawn("serve", *server.flags, local=True)
    name = database.rpartition("/")[2].partition("?")[0]

    def has_tables() -> bool:
        return services.postgres.sql("SELECT to_regclass('replicas')", name) == "replicas"

    wait_until(has_tables, "the tables")
    first.terminate()
    first.wait()
    services.postgres.sql(FILL.format(each=SANDBOXES_EACH, count=nodes * SANDBOXES_EACH), name)
    server.flags = flags
    server.start()

    def is_whole() -> bool:
        reply = server.api.request("GET", "/v1/server")
        return bool(reply.ok and reply.json()["max_sandboxes"] == nodes * 10000)

    wait_until(is_whole, "all nodes", 240)

    def create() -> float:
        with namespace.entered():
            client = Client(server)
        with client:
            start = time.perf_counter()
            handle = client.post("/v1/sandboxes", {"template": "base"})
            elapsed = time.perf_counter() - start
        assert handle["operation"]["state"] == "succeeded", handle
        time.sleep(0.05)
        return elapsed

    return create


def make(rig: Rig) -> Row:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # Not in turns: the large cluster's heartbeats would slow the small one too.
    with rig.row:
        small = replica_of(rig, 10, 7432)
        samples = [small() for _ in range(1 + ROUNDS)]
    return Row(
        "Control's share of a create, 1,000 simulated nodes and 100,000 sandboxes",
        replica_of(rig, 1000, 7431),
        "10 simulated nodes",
        iter(samples).__next__,
        2,
        rounds=ROUNDS,
    )
