/* Finds the credentials that `docker login` has stored. */
#pragma once

#include "protocol/images/job_options.h"

/* Returns 1 with the credential for the registry, or 0 if there is none. */
int docker_login_find(const char *host, struct arena *arena, struct registry_credential *ret,
                      struct error *err);
