#pragma once

#include "protocol/codec/json.h"
#include "protocol/vmm/protection.h"

/* Finds out what this host lets the jail do, by trying each protection in a child process. */
struct protection_list vmm_try_protections(struct arena *arena);
json_t *vmm_protections(void);
