monitor_sources = files(
  'monitor/child.c',
  'monitor/disk_guard.c',
  'monitor/ending.c',
  'monitor/fence.c',
  'monitor/freeze.c',
  'monitor/guest.c',
  'monitor/guest_calls.c',
  'monitor/keeper.c',
  'monitor/lease_follower.c',
  'monitor/lifecycle.c',
  'monitor/network/credentials.c',
  'monitor/network/launch.c',
  'monitor/network/listeners.c',
  'monitor/network/network.c',
  'monitor/saved.c',
  'monitor/start.c',
  'monitor/stats.c',
  'monitor/vm_watch.c',
  'monitor/vmm/driver.c',
  'monitor/vmm/firecracker.c',
  'monitor/vmm/firecracker_run.c',
  'monitor/vmm/firecracker_save.c',
  'monitor/vmm/qemu.c',
  'monitor/vmm/vmm.c',
  'monitor/worker_client.c',
)
monitor_needs = [vmm_dep, netns_dep, policy_dep, snapshot_dep]
monitor_dep = declare_dependency(
  link_with: static_library('monitor', monitor_sources, dependencies: monitor_needs),
  dependencies: monitor_needs)

confined_sources = files(
  'confined/bare_root.c',
  'confined/confine.c',
  'confined/monitor_link.c',
)
confined_needs = [vmm_dep, launch_dep]
confined_dep = declare_dependency(
  link_with: static_library('confined', confined_sources, dependencies: confined_needs),
  dependencies: confined_needs)

worker_sources = files(
  'worker/confinement.c',
  'worker/console.c',
  'worker/diff.c',
  'worker/file_messages.c',
  'worker/files.c',
  'worker/firecracker_api.c',
  'worker/firecracker_session.c',
  'worker/guest_calls.c',
  'worker/ports.c',
  'worker/process_calls.c',
  'worker/process_input.c',
  'worker/process_messages.c',
  'worker/process_pump.c',
  'worker/process_table.c',
  'worker/processes.c',
  'worker/qemu_session.c',
  'worker/qmp.c',
  'worker/transfer.c',
  'worker/worker.c',
)
worker_needs = [confined_dep, output_dep, reply_head_dep]
worker_dep = declare_dependency(
  link_with: static_library('worker', worker_sources, dependencies: worker_needs),
  dependencies: worker_needs)

dialler_sources = files(
  'dialler/confinement.c',
  'dialler/dialler.c',
  'dialler/service.c',
)
dialler_needs = [confined_dep, network_log_dep, upstream_dep]
dialler_dep = declare_dependency(
  link_with: static_library('dialler', dialler_sources, dependencies: dialler_needs),
  dependencies: dialler_needs)

programs += {
  'berth-keeper': [files('monitor/main.c'), monitor_dep],
  'berth-worker': [files('worker/main.c'), worker_dep],
  'berth-dialler': [files('dialler/main.c'), dialler_dep],
}

unit_tests += {
  'files': [worker_dep, guest_dep],
  'firecracker': [monitor_dep, worker_dep],
  'keeper_children': [protocol_dep],
  'network': [monitor_dep, dialler_dep],
  'network_log': [network_log_dep],
  'processes': [worker_dep],
  'vmm': [worker_dep],
}
fuzz_targets += {
  'changes': [worker_dep],
  'firecracker': [worker_dep],
  'keeper_children': [protocol_dep],
  'network_log': [network_log_dep],
  'process_messages': [worker_dep],
  'qmp': [worker_dep],
  'vmm_text': [worker_dep],
}
