#pragma once

#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/policy/secrets.h"

/* The bucket's key pair is a struct secret with value, aws_key_id and aws_session_token. No error
 * quotes it. */

struct credentials {
    const char *path;
    pthread_mutex_t lock; /* for the rest */
    struct secret pair;
    uint64_t version; /* rises when the pair changes */
    bool is_unreadable;
};

/* path is a file for credentials_parse, a folder with a file for each of the AWS variables, as
 * Kubernetes mounts a Secret, or NULL for the environment. */
int credentials_open(struct credentials *credentials, const char *path, struct error *err);
/* Reads the path again, and gives the version. While it cannot be read, the last pair stays. */
uint64_t credentials_refresh(struct credentials *credentials);

/* Lines of NAME=VALUE with the names of the AWS variables, in either case. That covers AWS's own
 * credentials file, of which only the first profile is read. */
int credentials_parse(struct bytes text, struct secret *pair, struct error *err);
void credentials_free(struct secret *pair);
