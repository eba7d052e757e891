/* A project's certificate authority, stored as {format, key, certificate, hash}. The key and the
 * certificate are PEM, and the hash is the name under which OpenSSL looks it up in a folder. */
#pragma once

#include "protocol/codec/json.h"

#define AUTHORITY_FORMAT 1

int authority_new(json_t **ret, struct error *err);
/* Appends a fresh key and its certificate for a host name or an address. */
int authority_sign(const json_t *authority, const char *host, struct buffer *pem,
                   struct error *err);
/* Appends a fresh key, and its certificate for one extended key usage and no host. */
int authority_sign_role(const json_t *authority, const char *name, const char *usage,
                        struct buffer *key, struct buffer *certificate, struct error *err);
