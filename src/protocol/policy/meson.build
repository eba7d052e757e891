protocol_sources += files(
  'authority.c',
  'network_log.c',
  'network_policy.c',
  'rules.c',
  'sandbox_policy.c',
  'secret.c',
  'user_input.c',
)
