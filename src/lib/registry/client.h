/* Reads one repository of a registry, with tokens, redirects and retries.
 *
 * A failure has REASON_IMAGE_NOT_FOUND, REASON_REGISTRY_FAILED or REASON_REGISTRY_UNAUTHORIZED. The
 * text of the last starts with the host and a colon. */
#pragma once

#include "lib/registry/reference.h"
#include "lib/registry/route.h"
#include "protocol/images/job_options.h"

/* The caller sets the first group of members, and leaves the rest zero. */
struct registry {
    struct reference reference;
    const struct registry_route *route;
    const struct registry_credential *credential; /* or NULL */
    bool allows_http;                             /* a host on loopback may use plain HTTP anyway */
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
