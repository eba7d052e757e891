/* Imports and builds, from the client's side. Their progress goes to stderr. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/templates.h"

/* Both give the new template's variant. If a registry asks for credentials, they add those of
 * `docker login` and try again. */
int job_import(struct client *client, struct import_body body, struct arena *arena,
               struct variant_view *ret, struct error *err);
/* files is a descriptor of the build's context, as a tar archive. */
int job_build(struct client *client, struct build_options options, int files, struct arena *arena,
              struct variant_view *ret, struct error *err);

/* Serves as a request's read_body, if the context points to a descriptor. */
ssize_t read_descriptor(void *context, void *into, size_t size, struct error *err);
