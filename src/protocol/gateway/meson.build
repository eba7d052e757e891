protocol_sources += files(
  'packets.c',
)
