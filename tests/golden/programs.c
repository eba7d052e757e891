#include "golden.h"
#include "protocol/config/announcement.h"
#include "protocol/config/backup_list.h"
#include "protocol/config/bucket_url.h"
#include "protocol/config/doctor_report.h"
#include "protocol/config/task_request.h"

const struct golden programs_goldens[] = {
    GOLDEN("programs/announcement", announcement, SAME_BYTES),
    GOLDEN("programs/bucket_url", bucket_url, SAME_BYTES),
    GOLDEN("programs/task_request", task_request, SAME_BYTES),
    GOLDEN("programs/backup_head", backup_head, SAME_BYTES),
    GOLDEN("programs/backup_list", backup_list, SAME_BYTES),
    GOLDEN("programs/doctor_report", doctor_report, SAME_BYTES),
    {0},
};
