control_dep = declare_dependency(
  link_with: static_library('control', 'changes.c', 'commands.c', 'control.c', 'forks.c',
    'guest_calls.c', 'idempotency.c', 'idle.c', 'lane.c', 'lookup.c', 'node_client.c', 'progress.c',
    'review.c', 'sandboxes.c', 'shutdown.c', 'snapshots.c', 'standing.c', 'storage.c',
    'submission.c', 'upkeep.c', 'volumes.c', 'watcher.c',
    dependencies: [wire_dep, image_dep, store_dep]),
  dependencies: [wire_dep, image_dep, store_dep])

unit_tests += {'control': [control_dep]}
