/* A line of control/audit.log or control/refused.log. */
#pragma once

#include "protocol/codec/codec.h"

/* Text that is NULL or empty and a port of 0 are left out. */
struct audit_line {
    int64_t time_ms;
    const char *request_id, *project, *token, *method, *path, *sandbox;
    int port, status;
    const char *cut; /* why the request was cut off */
};

MESSAGE(audit_line);
