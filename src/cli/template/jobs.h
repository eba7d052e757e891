/* Imports and builds, from the client's side. Progress goes to stderr. */
#pragma once

#include "cli/client/client.h"

/* Both give the new template's variant. If a registry asks for credentials, they add those of
 * `docker login` to the options and try again. files is a tar archive. */
int job_import(struct client *client, json_t *options, json_t **ret, struct error *err);
int job_build(struct client *client, json_t *options, int files, json_t **ret, struct error *err);

/* A request's read_body for a descriptor, to which the context points. */
ssize_t read_descriptor(void *context, void *into, size_t size, struct error *err);
