protocol_sources += files(
  'kernel.c',
  'names.c',
  'size.c',
  'template.c',
)
