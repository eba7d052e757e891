/* The entries of a sandbox's network log, and the call that reads them. lib/network_log has the
 * files. */
#pragma once

#include "protocol/call.h"

/* Text that an entry lacks is NULL, except that kind, verdict and host are decoded as "". */
struct network_entry {
    int64_t time_ms;
    const char *kind;    /* "lookup", "connection", "request" or "gap" */
    const char *verdict; /* such as "allowed", "refused", "closed", "cut" or "dropped" */
    const char *host;
    const char *method, *path;
    const char *rule;   /* the one that decided */
    const char *why;    /* the cause of a refusal or a failure */
    const char *wanted; /* the destination that would allow it */
    const char *hint;
    struct optional_integer port, connection, status, sent, received;
    struct text_list secrets; /* the names of those that the request carried */
    bool masked;              /* a secret's value was removed from the response */

    /* A gap stands for entries that the log did not keep. Its flags say that an allowed or a
     * refused destination may now be missing from the log. */
    int64_t dropped; /* 0 if the number is unknown */
    bool lost_allowed, lost_refused;

    int64_t id; /* only in a reply; ids rise */
};

struct network_entry_list {
    LIST_MEMBERS(struct network_entry);
};

struct network_log_request {
    int64_t after; /* an id */
    int64_t limit;
};

struct network_log_page {
    struct network_entry_list entries;
};

/* The first line of each file of the log. */
struct network_log_header {
    int64_t through; /* in the archive: the last segment that it covers */
};

MESSAGE(network_entry);
MESSAGE(network_log_request);
MESSAGE(network_log_page);
MESSAGE(network_log_header);

/* The caller adds a struct call_target. */
CALL_TYPES(NETWORK_LOG, network_log, network_log_request, network_log_page);
