/* Helpers for the guest's paths, and the errors that name one. */
#pragma once

#include "lib/base/file.h"

/* The most of a path that an error shows, which leaves room for the cause. */
#define SHOWN_PATH_LENGTH 600

/* Appends "/NAME" for each step other than "." and an empty one. */
void path_append_steps(struct buffer *path, const char *steps);

/* A symlink's target, to free. NULL with errno set if it is no symlink. */
char *file_link_target(int folder, const char *name);
/* A folder that exists is no error. Returns 0 or a negative errno. */
int file_make_folder(const char *path, bool with_parents);
/* Opens a regular file to read, without waiting on anything else. flags may be O_NOFOLLOW. */
int file_open_regular(int folder, const char *name, int flags, const char *path, struct stat *ret,
                      struct error *err);
/* Whether the size says nothing about the content, as in /proc and /sys. */
bool file_is_generated(int fd);
/* "cannot VERB PATH: CAUSE", with the reason guest_path. */
int path_error(struct error *err, int code, const char *verb, const char *path);
/* Refuses a folder, and a FIFO, socket or device, on which a thread could wait for ever. */
int require_regular(const struct stat *status, const char *verb, const char *path,
                    struct error *err);
