/* Makes the guest's tools trust the project's certificate authority. */
#pragma once

#include "lib/base/bytes.h"

/* Takes the fields of LINK_TRUST. What cannot be written, as on a full disk, is logged. */
void trust_install(struct bytes request);
/* Appends PREPARE_ENV fields for the tools that bring roots of their own. */
void trust_add_environment(struct buffer *fields);
/* Whether the file after differs from the file before only by what trust_install did in this guest.
 * before is NULL if the image has no such file. */
bool trust_explains(const char *path, const char *before, const char *after);
