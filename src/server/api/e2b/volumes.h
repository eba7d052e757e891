/* Volumes. A volume's token names its project, since nothing else in a request with it does. */
#pragma once

#include "protocol/e2b/sandbox_bodies.h"
#include "server/api/e2b/handler.h"

/* Looks up the volumes by their names. The result is in the request's arena. */
int e2b_resolve_mounts(struct api_request *request, struct e2b_mount_list mounts,
                       struct volume_mount_list *ret, struct error *err);
/* Identifies the caller by the volume's token. */
int e2b_check_volume_token(struct api_request *request, struct error *err);

e2b_handler e2b_create_volume, e2b_get_volume, e2b_list_volumes, e2b_delete_volume;
