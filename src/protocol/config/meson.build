protocol_sources += files(
  'bucket_url.c',
)
