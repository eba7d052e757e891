/* Makes the guest's tools trust the project's certificate authority. */
#pragma once

#include "lib/base/bytes.h"

/* Takes the fields of LINK_TRUST. What cannot be written, as on a full disk, is logged. */
void trust_install(struct bytes request);
/* Appends PREPARE_ENV fields for the tools that bring roots of their own. */
void trust_add_environment(struct buffer *fields);
/* Whether trust_install, as it ran in this guest, is all that made the file after from the file
 * before. The latter is NULL if the image has none. */
bool trust_explains(const char *path, const char *before, const char *after);
