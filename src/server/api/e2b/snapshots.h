/* To E2B a snapshot is a template, so its id or its name serves where a template's would. */
#pragma once

#include "server/api/e2b/handler.h"

/* reference is an id or a name. Returns 1 if there is such a snapshot, and 0 if not. */
int e2b_find_snapshot(struct api_request *request, const char *reference, struct uuid *ret,
                      struct error *err);

e2b_handler e2b_snapshot, e2b_list_snapshots;
