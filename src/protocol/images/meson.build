protocol_sources += files(
  'build_vm_calls.c',
  'cache_calls.c',
  'job_options.c',
  'kernel.c',
  'names.c',
  'oci.c',
  'size.c',
  'step_key.c',
  'template.c',
  'template_calls.c',
)
