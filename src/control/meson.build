control_needs = [wire_dep, cluster_dep, config_dep, image_dep, policy_dep, store_dep]
control_dep = declare_dependency(
  link_with: static_library('control', 'care.c', 'changes.c', 'commands.c', 'control.c', 'forks.c',
    'guest_calls.c', 'idempotency.c', 'idle.c', 'lane.c', 'lane_steps.c', 'lookup.c',
    'node_client.c', 'ports.c',
    'progress.c', 'projects.c', 'tokens.c', 'lease.c',
    'references.c', 'copies.c', 'members.c', 'nodes.c', 'passage.c', 'placement.c', 'roster.c',
    'review.c', 'room.c', 'sandboxes.c', 'secrets.c', 'shutdown.c', 'snapshots.c',
    'standing.c', 'storage.c', 'submission.c', 'templates.c', 'upkeep.c', 'volumes.c', 'watcher.c',
    dependencies: control_needs),
  dependencies: control_needs)

unit_tests += {'control': [control_dep]}
