/* Streams files and folders between this host and a guest, named as `cp -r` names them: into the
 * destination if that is a folder, else as the destination. "-" is stdin or stdout. */
#pragma once

#include "cli/client/client.h"

struct guest_path {
    const char *sandbox; /* a source may also be a snapshot */
    const char *path;
    const char *user; /* or NULL */
};

int transfer_upload(struct client *client, const char *source, const struct guest_path *destination,
                    struct error *err);
int transfer_download(struct client *client, const struct guest_path *source,
                      const char *destination, struct error *err);
/* Copies from one sandbox to another, by way of a scratch folder on this host. */
int transfer_between(struct client *client, const struct guest_path *source,
                     const struct guest_path *destination, struct error *err);

#define auto_scratch __attribute__((cleanup(scratch_remove)))

/* Makes a private folder under TMPDIR or /var/tmp. */
int scratch_make(char **ret, struct error *err);
void scratch_remove(char **path);
