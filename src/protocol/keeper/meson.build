protocol_sources += files(
  'ended.c',
  'stats.c',
)
