protocol_sources += files(
  'any_document.c',
  'bundle_head.c',
)
