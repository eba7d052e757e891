#include "golden.h"
#include "protocol/guest_calls/process.h"
#include "protocol/store/build_plan.h"
#include "protocol/store/idle_policy.h"
#include "protocol/store/operation_arguments.h"
#include "protocol/store/quotas.h"
#include "protocol/store/receipt.h"
#include "protocol/store/table_rows.h"

const struct golden store_goldens[] = {
    GOLDEN("store/build_lines", build_line_list, SAME_BYTES),
    GOLDEN("store/build_plan", build_plan, SAME_BYTES),
    GOLDEN("store/fork_receipt", fork_receipt, SAME_BYTES),
    GOLDEN("store/id_receipt", id_receipt, SAME_BYTES),
    GOLDEN("store/idle_policy", idle_policy, SAME_BYTES),
    GOLDEN("store/inherited_settings", inherited_settings, SAME_BYTES),
    GOLDEN("store/operation_arguments", operation_arguments, SAME_BYTES),
    GOLDEN("store/quotas", quotas, SAME_BYTES),
    GOLDEN("store/session_start", process_spec, SAME_MEANING),
    GOLDEN("store/snapshot_schedule", snapshot_schedule, SAME_BYTES),
    GOLDEN("store/table_rows", table_rows, SAME_BYTES),
    GOLDEN("store/volume_arguments", operation_arguments, SAME_MEANING),
    {0},
};
