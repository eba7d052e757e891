/* The gateway gives up everything before it reads a byte from the guest. */
#pragma once

#include "lib/base/error.h"

/* Joins the sandbox's namespaces, and drops files, identity and capabilities. */
int confine_process(struct error *err);
/* Leaves only the system calls that relaying needs. None of them makes a connection. */
int confine_system_calls(struct error *err);
