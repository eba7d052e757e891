protocol_sources += files(
  'calls.c',
  'ended.c',
  'stats.c',
)
