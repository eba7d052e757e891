protocol_sources += files(
  'bundle_head.c',
)
