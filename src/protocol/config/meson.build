protocol_sources += files(
  'announcement.c',
  'backup_list.c',
  'bucket_url.c',
  'doctor_report.c',
  'task_request.c',
)
