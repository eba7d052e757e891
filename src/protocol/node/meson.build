protocol_sources += files(
  'documents.c',
  'machine.c',
  'node_calls.c',
  'remote_calls.c',
  'sandbox_calls.c',
  'snapshot.c',
)
