node_listener_sources = files(
  'confine.c',
  'main.c',
)
programs += {'berth-node-listener': [node_listener_sources, [cluster_dep, task_dep]]}
