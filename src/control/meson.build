control_dep = declare_dependency(
  link_with: static_library('control', 'changes.c', 'commands.c', 'control.c', 'guest_calls.c',
    'idempotency.c', 'lane.c', 'lookup.c', 'node_client.c', 'progress.c', 'sandboxes.c',
    'shutdown.c', 'standing.c', 'watcher.c',
    dependencies: [wire_dep, image_dep, store_dep]),
  dependencies: [wire_dep, image_dep, store_dep])

unit_tests += {'control': [control_dep]}
