protocol_sources += files(
  'input.c',
  'input_maps.c',
  'spelling.c',
)
