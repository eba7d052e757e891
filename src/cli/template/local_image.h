/* Reads an image on this host. That is an OCI layout or what `docker save` writes, as a folder or
 * an archive, or else a tarball of a root filesystem. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/templates.h"

/* Sends the layers that the server lacks, and sets the import's layers and config. choice names one
 * of several images, or is NULL. */
int local_image_send(struct client *client, const char *path, const char *choice,
                     struct arena *arena, struct import_body *body, struct error *err);
