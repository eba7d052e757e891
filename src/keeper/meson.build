subdir('network')

keeper_sources = files(
  'disk_guard.c',
  'fence.c',
  'files.c',
  'guest.c',
  'keeper.c',
  'lifecycle.c',
  'main.c',
  'ports.c',
  'process_calls.c',
  'process_input.c',
  'process_messages.c',
  'process_pump.c',
  'process_table.c',
  'processes.c',
  'diff.c',
  'saved.c',
  'start.c',
  'stats.c',
  'transfer.c',
)

programs += {'berth-keeper': [keeper_sources, [output_dep, vmm_dep, network_dep, snapshot_dep]]}

unit_tests += {
  'files': [declare_dependency(sources: files('files.c', 'transfer.c'), dependencies: guest_dep)],
}
unit_tests += {
  'processes': [declare_dependency(dependencies: output_dep,
    sources: files('process_messages.c', 'process_pump.c', 'process_table.c', 'processes.c'))],
}
fuzz_targets += {
  'changes': [declare_dependency(sources: files('diff.c', 'transfer.c'), dependencies: protocol_dep)],
  'process_messages': [
    declare_dependency(sources: files('process_messages.c'), dependencies: protocol_dep)],
}
