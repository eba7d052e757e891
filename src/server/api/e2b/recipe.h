/* From the steps of an E2B build to a Dockerfile. */
#pragma once

#include "protocol/e2b/templates.h"

/* Each COPY reads from the folder that is named by its step's files_hash. */
int e2b_write_dockerfile(const struct e2b_recipe *recipe, struct buffer *into, struct error *err);
