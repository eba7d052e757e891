bucket_needs = [config_dep, image_dep, gateway_dep, registry_dep, libcurl, dependency('expat'),
  dependency('libzstd')]
bucket_dep = declare_dependency(
  link_with: static_library('bucket', 'answer.c', 'archive_pack.c', 'archive_unpack.c',
    'credentials.c', 'entry.c', 'objects.c', 'parcel.c', 'request.c', 'survey.c', 'upload.c',
    dependencies: bucket_needs),
  dependencies: bucket_needs)

unit_tests += {'bucket': [bucket_dep]}
fuzz_targets += {'bucket_archive': [bucket_dep], 'bucket_text': [bucket_dep]}
