protocol_sources += files(
  'build_plan.c',
  'columns.c',
  'idle_policy.c',
  'operation_arguments.c',
  'policy_tag.c',
  'quotas.c',
  'receipt.c',
  'sandbox_settings.c',
  'states.c',
  'table_rows.c',
)
