control_needs = [wire_dep, cluster_dep, config_dep, image_dep, policy_dep, store_dep]
control_dep = declare_dependency(
  link_with: static_library('control',
    'builds.c',
    'care.c', 'changes.c', 'commands.c', 'control.c', 'copies.c', 'forks.c', 'guest_calls.c',
    'idempotency.c', 'idle.c', 'lane.c', 'lane_steps.c', 'lease.c', 'lookup.c', 'members.c',
    'node_client.c', 'nodes.c', 'passage.c', 'permits.c', 'placement.c', 'ports.c', 'progress.c', 'projects.c',
    'orphan_restore.c', 'orphans.c',
    'references.c', 'reports.c', 'review.c', 'room.c', 'roster.c', 'sandboxes.c', 'secrets.c',
    'shutdown.c', 'snapshots.c', 'standing.c', 'storage.c', 'submission.c', 'templates.c',
    'tokens.c', 'upkeep.c', 'volumes.c', 'watcher.c',
    dependencies: control_needs),
  dependencies: control_needs)

unit_tests += {'control': [control_dep]}
