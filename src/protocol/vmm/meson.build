protocol_sources += files(
  'engine_sources.c',
  'protection.c',
  'vmm_build.c',
)
