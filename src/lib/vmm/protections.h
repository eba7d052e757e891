#pragma once

#include "protocol/codec/json.h"

/* What this host lets the jail do: an array of {name, in_force, detail, mend}, each found by trying
 * it in a child process. When a protection is missing, detail says why and mend how to get it. */
json_t *vmm_protections(void);
