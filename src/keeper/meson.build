subdir('network')

keeper_sources = files(
  'monitor/disk_guard.c',
  'monitor/fence.c',
  'worker/file_messages.c',
  'worker/files.c',
  'monitor/guest.c',
  'monitor/keeper.c',
  'monitor/lifecycle.c',
  'monitor/main.c',
  'worker/ports.c',
  'worker/process_calls.c',
  'worker/process_input.c',
  'worker/process_messages.c',
  'worker/process_pump.c',
  'worker/process_table.c',
  'worker/processes.c',
  'worker/diff.c',
  'monitor/saved.c',
  'monitor/start.c',
  'monitor/stats.c',
  'worker/transfer.c',
)

programs += {'berth-keeper': [keeper_sources, [output_dep, vmm_dep, network_dep, snapshot_dep]]}

unit_tests += {
  'files': [declare_dependency(sources: files('worker/files.c', 'worker/file_messages.c', 'worker/transfer.c'), dependencies: guest_dep)],
}
unit_tests += {
  'processes': [declare_dependency(dependencies: output_dep,
    sources: files('worker/process_messages.c', 'worker/process_pump.c', 'worker/process_table.c', 'worker/processes.c'))],
}
fuzz_targets += {
  'changes': [declare_dependency(sources: files('worker/diff.c', 'worker/file_messages.c', 'worker/transfer.c'), dependencies: protocol_dep)],
  'process_messages': [
    declare_dependency(sources: files('worker/process_messages.c'), dependencies: protocol_dep)],
}
