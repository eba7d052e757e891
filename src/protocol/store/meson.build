protocol_sources += files(
  'build_plan.c',
  'idle_policy.c',
  'policy_tag.c',
  'quotas.c',
  'receipt.c',
  'states.c',
)
