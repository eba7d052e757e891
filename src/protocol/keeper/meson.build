protocol_sources += files(
  'calls.c',
  'children.c',
  'ended.c',
  'stats.c',
)
