/* What LINK_PREPARE last said that commands and file operations start from. Thread-safe; every
 * result is a copy for the caller to free. */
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
