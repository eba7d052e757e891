/* A working folder on this host, and what the client's home keeps about it for all its sandboxes:
 *
 *   workspaces/folders/DIGEST/   DIGEST is of the folder's path
 *     objects/   see objects.h
 *     stamps     see listing.h
 *     pulls/     see journal.h
 *     tmp/       a scratch folder for each process */
#pragma once

#include "cli/workspace/objects.h"

enum folder_use {
    FOLDER_SHARED,
    FOLDER_EXCLUSIVE,
    FOLDER_IF_UNUSED, /* exclusive, or EBUSY */
};

/* Starts as FOLDER_CLOSED. */
struct folder {
    char *path;
    int top;     /* negative if it is gone */
    int records; /* the home's workspaces/ */
    int state;
    int objects;
    int scratch;
    /* Paths by which git and diff reach those two folders. */
    char *objects_path;
    char *scratch_path;
    struct path_table table;
    int lock_timeout_ms; /* for the lock; if it is 0, folder_attach waits for ever */
    bool has_stamps;
    bool has_read; /* a file was read, so the stamps are worth saving */
};

#define FOLDER_CLOSED {.top = -1, .records = -1, .state = -1, .objects = -1, .scratch = -1}
#define auto_folder __attribute__((cleanup(folder_close)))

/* Returns a descriptor of the home's workspaces/. */
int folder_open_records(struct error *err);
/* Returns the path of a folder's state within workspaces/, for the caller to free. */
char *folder_state_name(const char *path);

/* path is absolute, with no link in it. Waits for other processes that use the folder. */
int folder_attach(struct folder *folder, const char *path, enum folder_use use, struct error *err);
/* Also saves the stamps, if any file was read. */
void folder_close(struct folder *folder);
void folder_load_stamps(struct folder *folder);
int folder_require(const struct folder *folder, struct error *err);

/* These two make row->host current, with its digest. Neither follows a link. */
int folder_look(struct folder *folder, struct row *row, struct error *err);
int folder_observe(struct folder *folder, struct row *row, int parent, const struct stat *status,
                   struct error *err);
/* Fails unless the path is still as it was found. */
int folder_check_unchanged(const struct row *row, int parent, struct error *err);
/* Stores the content that was found, or fails if it has changed. */
int folder_store(struct folder *folder, const struct row *row, enum storing storing,
                 struct error *err);
/* Returns a descriptor of a regular file. */
int folder_open_file(int top, const char *path, struct error *err);

/* Calls visit for all that lies in the folder at path, which is "" for the top. visit returns 1 to
 * enter a folder, 0, or an error. */
typedef int folder_visitor(void *context, const char *path, int parent, const struct stat *status,
                           struct error *err);
int folder_walk(int top, const char *path, folder_visitor *visit, void *context, struct error *err);
