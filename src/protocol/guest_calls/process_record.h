/* The two documents in the folder of a process. lib/output/record.h says where that is. */
#pragma once

#include "protocol/guest_calls/process.h"

/* start.json. Its format covers the output log too. */
struct stored_start {
    struct process_info process; /* without its exit */
};

/* exit.json */
struct stored_exit {
    struct process_exit exit;
    int64_t log_end; /* the position at which the output log ends */
    int64_t stdin_offset;
};

MESSAGE(stored_start);
MESSAGE(stored_exit);
