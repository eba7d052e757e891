/* Packs and unpacks folders as tar streams. The first name in each entry's path stands for the
 * folder itself. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/text_list.h"

#define TAR_DEPTH_LIMIT 256

/* Writes what the folder holds to out, beneath ".". Links are stored, never followed. After a
 * failure out is only good for closing. */
int tar_pack(int folder, bool with_own_entry, int out, struct error *err);
/* Packs a build's context. It leaves out what the patterns exclude, and adds the Dockerfile from
 * its path. */
int tar_pack_context(int folder, struct text_list ignored, const char *dockerfile, int out,
                     struct error *err);

/* The archive is hostile. Nothing is written outside the folder or through a link; owners, special
 * files and mode bits beyond 0777 are dropped; a file replaces the old one only when whole. */
int tar_unpack(int in, int folder, struct error *err);

/* A file that gets its real name only when all of it has been written. Starts as DRAFT_NONE. */
struct draft {
    int folder; /* borrowed */
    int fd;
    char name[32];
};

#define DRAFT_NONE {.fd = -1}
#define auto_draft __attribute__((cleanup(draft_discard)))

int draft_open(struct draft *draft, int folder, mode_t mode, struct error *err);
int draft_commit(struct draft *draft, const char *name, struct error *err);
void draft_discard(struct draft *draft);
