/* The host name, and the files in /etc that resolve names. */
#pragma once

#include "lib/base/error.h"

/* If a file cannot be set up, this logs that and carries on. */
void names_init(void);
/* Keeps the lines that others have added to /etc/hosts. */
int names_set_hostname(const char *hostname, struct error *err);
