/* The API process reads what clients and guests send, so the node, which is root, does not trust
 * it. */
#pragma once

#include "protocol/codec/json.h"

/* Refuses a call whose arguments have the wrong type, are out of range, or could lead to a file
 * that is not the named thing's. Ids and cache keys are checked where they are read. */
int request_check(const json_t *request, struct error *err);
