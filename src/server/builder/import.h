/* Templates from images. Each call gives the new template, and needs a job that has begun. */
#pragma once

#include "server/builder/job.h"

/* From a registry. A job with no name gets the image's own, and then reuses an earlier import. */
int import_image(const struct job *job, const char *image, json_t **ret, struct error *err);
/* From layers that were sent already, by the digits of their digests. config is the image's, or
 * NULL for a plain root. */
int import_layers(const struct job *job, const json_t *digests, const json_t *config, json_t **ret,
                  struct error *err);
