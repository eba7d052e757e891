/* Mounts volumes. Their drives can hold something else after each restore. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* Mounts what the slot now holds, read-only if the slot is. The target is made if it is missing. */
int volume_mount(int slot, const char *type, const char *target, struct error *err);

/* Mounts each PREPARE_VOLUME of the request that is not mounted yet. */
int volumes_prepare(struct bytes request, struct error *err);
/* 0 or a negative errno. */
int volumes_sync(void);
