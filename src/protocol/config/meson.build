protocol_sources += files(
  'announcement.c',
  'bucket_url.c',
)
