/* The tables volumes and mounts. */
#pragma once

#include "server/store/store.h"

int store_add_volume(struct store *store, const struct volume_record *volume, struct error *err);
int store_get_volume(struct store *store, const char *project, const char *id,
                     struct volume_record *ret, struct error *err);
int store_list_volumes(struct store *store, const struct list_filter *filter,
                       struct volume_page *ret, struct error *err);
int store_put_volume_state(struct store *store, const char *id, enum volume_state state,
                           struct error *err);
int store_remove_volume(struct store *store, const char *id, struct error *err);
/* The mount lasts until the sandbox is deleted. */
int store_add_mount(struct store *store, const struct sandbox_record *sandbox,
                    const struct volume_mount *mount, struct error *err);
/* 1 if the sandbox has volumes. It decodes nothing, so damaged settings cannot make it fail. */
int store_has_mounts(struct store *store, const char *sandbox, struct error *err);
