bucket_sources = files(
  'answer.c',
  'archive_pack.c',
  'archive_unpack.c',
  'bundle.c',
  'bundle_survey.c',
  'cipher.c',
  'credentials.c',
  'entry.c',
  'migration.c',
  'objects.c',
  'request.c',
  'upload.c',
)
bucket_needs = [config_dep, image_dep, sigv4_dep, registry_dep, libcurl, dependency('expat'),
  dependency('libzstd')]
bucket_dep = declare_dependency(
  link_with: static_library('bucket', bucket_sources, dependencies: bucket_needs),
  dependencies: bucket_needs)

# The test takes the place of the server.
without_server = declare_dependency(link_args: '-Wl,--wrap=request_send')
unit_tests += {'bucket': [bucket_dep], 'bucket_cipher': [bucket_dep],
  'bucket_upload': [bucket_dep, without_server]}
fuzz_targets += {'bucket_archive': [bucket_dep], 'bucket_cipher': [bucket_dep],
  'bucket_text': [bucket_dep]}
