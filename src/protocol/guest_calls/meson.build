protocol_sources += files(
  'diff.c',
  'file.c',
  'port.c',
  'process.c',
  'process_record.c',
  'target.c',
)
