/* Reads one repository of a registry, with tokens, redirects and retries.
 *
 * The reasons are "registry_unauthorized", whose text starts with the host and a colon,
 * "image_not_found" and "registry_failed". */
#pragma once

#include "lib/registry/reference.h"
#include "lib/registry/route.h"

/* Starts with the first group set, and the rest zero. */
struct registry {
    struct reference reference;
    const struct registry_route *route;
    const json_t *credential; /* {username, password} or {identity_token}; or NULL */
    bool allows_http;         /* as is always so for a host on loopback */
    /* Called at least once a second. A failure ends the transfer. */
    int (*pulse)(void *context, struct error *err);
    void *context;

    CURL *curl;
    bool uses_http;
    char *authorization;
};

#define auto_registry __attribute__((cleanup(registry_close)))
void registry_close(struct registry *registry);

/* A document_reader. An empty digest means the reference's tag. */
int registry_read_document(void *registry, const char *digest, bool is_manifest,
                           struct buffer *into, struct error *err);

/* Gives take each of the blob's bytes once, also if the download is cut and resumed. */
typedef int (*blob_taker)(void *context, struct bytes piece, struct error *err);
int registry_read_blob(struct registry *registry, const char *digest, int64_t size, blob_taker take,
                       void *context, struct error *err);

/* A parameter of a WWW-Authenticate challenge, for the caller to free; or NULL. */
char *challenge_parameter(const char *challenge, const char *name);
