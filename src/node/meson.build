node_dependencies = [wire_dep, output_dep, vmm_dep, image_dep, snapshot_dep, config_dep,
  network_dep, signer_dep, bucket_dep]
node_dep = declare_dependency(
  link_with: static_library('node', 'base.c', 'bench.c', 'cache.c', 'capacity.c',
    'packing.c', 'startup.c', 'templates.c', 'collect.c', 'create.c', 'egress.c', 'engine.c',
    'forward.c', 'helper.c', 'keeper_client.c', 'lifecycle.c', 'machine.c', 'node.c', 'pool.c',
    'pressure.c', 'query.c', 'review.c', 'sandbox.c', 'settle.c', 'slot.c', 'snapshots.c', 'storage.c',
    'mirror.c', 'publish.c', 'shared.c', 'shared_catalog.c', 'shared_collect.c',
    'shared_sandboxes.c', 'shared_snapshots.c', 'shelf.c',
    'pins.c', 'request_check.c', 'sealer.c', 'bucket_mark.c',
    'heartbeat.c', 'orphan_calls.c', 'orphans.c', 'stored_copy.c',
    'identity.c', 'inspection.c', 'lease.c', 'staging.c', 'vault.c', 'volumes.c', 'watchers.c',
    dependencies: node_dependencies),
  dependencies: node_dependencies)
