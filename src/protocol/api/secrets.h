/* The native API's requests and views for secrets and credential references. */
#pragma once

#include "protocol/api/page.h"
#include "protocol/policy/secret.h"

/* PUT /v1/secrets/{name}. Reading checks few of the secret's members; secret_check does the rest.
 */
struct secret_body {
    struct secret_input secret;
    int64_t expires_in_ms; /* 0 for never */
};

/* POST /v1/credential-references */
struct reference_body {
    const char *provider; /* or NULL */
    const char *request_id, *secret_arn;

    const char *secret; /* the name that the server finds in secret_arn */
};

MESSAGE(secret_body);
MESSAGE(reference_body);

struct secret_view {
    struct secret_description secret; /* all but its member e2b */
    const char *placeholder;
    struct opaque whole;
};

struct reference_view {
    struct uuid credential_reference_id;
};

MESSAGE(secret_view);
MESSAGE(reference_view);
PAGE_OF(secret_view);
