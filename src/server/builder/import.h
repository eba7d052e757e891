/* Templates from images. Each function needs a job that has begun, and gives the new template. */
#pragma once

#include "protocol/images/oci.h"
#include "server/builder/job.h"

/* From a registry. A job with no name gets the image's own, and then reuses an earlier import. */
int import_image(const struct job *job, const char *image, struct arena *arena,
                 struct template *ret, struct error *err);
/* From layers that are in the cache already. config is the image's, or NULL for a plain root. */
int import_layers(const struct job *job, struct digest_list digests,
                  const struct oci_config *config, struct arena *arena, struct template *ret,
                  struct error *err);
