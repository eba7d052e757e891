protocol_sources += files(
  'network_log.c',
  'network_policy.c',
  'rules.c',
  'sandbox_policy.c',
  'secret.c',
  'user_input.c',
)
