protocol_sources += files(
  'protection.c',
  'vmm_build.c',
)
