/* The native API's requests and views for projects and their tokens. */
#pragma once

#include "protocol/api/page.h"
#include "protocol/store/quotas.h"

/* The same members as in struct quotas, with the limits that a client's values have. */
struct quotas_body {
    struct quotas limits;
};

/* PUT /v1/projects/{name} */
struct project_body {
    struct quotas_body quotas;
};

/* POST /v1/tokens */
struct token_body {
    const char *sandbox_id; /* or NULL */
    int64_t expires_in_ms;  /* 0 for never */
    bool read_only;
    const char *name; /* or NULL */

    struct uuid sandbox; /* what the server makes of sandbox_id */
};

MESSAGE(quotas_body);
MESSAGE(project_body);
MESSAGE(token_body);

struct project_view {
    const char *name;
    struct quotas quotas;
    struct project_usage usage;
    struct opaque whole;
};

struct token_view {
    const char *id, *project;
    const char *name, *sandbox_id; /* or NULL */
    bool read_only;
    int64_t created_at_ms, expires_at_ms;
    const char *token; /* only in the reply that makes it */
    struct opaque whole;
};

MESSAGE(project_view);
MESSAGE(token_view);
PAGE_OF(project_view);
PAGE_OF(token_view);
