/* The bodies and views of E2B's secrets. protocol/api/body.h says how a body is read. */
#pragma once

#include "protocol/codec/codec.h"

#define E2B_SECRET_NAME_LIMIT 128
/* With a name and a closing brace after it, this stands for a secret in a rule's header. */
#define E2B_SECRET_MARK "${e2b.secrets."

struct e2b_secret_body {
    const char *value;
    const char *name;       /* or NULL, which only an update may have */
    struct opaque metadata; /* if it is unset, an update keeps the earlier one */
};

struct e2b_secret_view {
    const char *secret_id;
    const char *placeholder; /* or NULL */
    const char *name;
    int64_t version;
    struct opaque metadata;
    int64_t created_at_ms, updated_at_ms;
};

struct e2b_secret_list {
    LIST_MEMBERS(struct e2b_secret_view);
};

MESSAGE(e2b_secret_body);
MESSAGE(e2b_secret_view);
MESSAGE(e2b_secret_list);
