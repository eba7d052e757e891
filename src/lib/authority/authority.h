/* Certificate authorities: a project's, which signs for the hosts whose TLS a gateway opens, and a
 * cluster's. */
#pragma once

#include "protocol/policy/authority.h"

int authority_new(struct arena *arena, struct authority *ret, struct error *err);
/* Appends a fresh key and its certificate for a host name or an address. */
int authority_sign(const struct authority *authority, const char *host, struct buffer *pem,
                   struct error *err);
/* Appends a fresh key, and its certificate for one extended key usage and no host. */
int authority_sign_role(const struct authority *authority, const char *name, const char *usage,
                        struct buffer *key, struct buffer *certificate, struct error *err);
