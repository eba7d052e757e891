protocol_sources += files(
  'envd_files.c',
  'envd_processes.c',
  'errors.c',
  'loose_body.c',
  'network.c',
  'options.c',
  'sandbox_bodies.c',
  'sandbox_views.c',
  'secrets.c',
  'templates.c',
  'volumes.c',
)
