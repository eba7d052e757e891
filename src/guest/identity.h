/* The environment, user and folder that commands and file operations start from, as the last
 * LINK_PREPARE set them. Thread-safe. Every result is a copy for the caller to free. */
#pragma once

#include "lib/base/bytes.h"

/* Takes the request of LINK_PREPARE. */
void identity_set(struct bytes request);

/* NAME=VALUE texts ending with NULL, all in one allocation. A name may repeat: the last wins. */
char **identity_env(void);
/* "root" if none was named. */
char *identity_user(void);
/* NULL if none was named. */
char *identity_workdir(void);
