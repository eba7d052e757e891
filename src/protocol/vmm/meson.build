protocol_sources += files(
  'engine_sources.c',
  'firecracker.c',
  'jail_records.c',
  'protection.c',
  'qmp.c',
  'vmm_build.c',
)
