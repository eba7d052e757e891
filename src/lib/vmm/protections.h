#pragma once

#include "protocol/vmm/protection.h"

/* Finds out what this host lets the jail do, by trying each protection in a child process. */
struct protection_list vmm_try_protections(struct arena *arena);
