/* A file that gets its name only once it is whole. Results are 0 or a negative errno. */
#pragma once

#include "lib/base/file.h"

#define DRAFT_PREFIX ".berth-"
#define DRAFT_NAME_SIZE 32

struct draft {
    int folder; /* borrowed */
    int fd;
    char name[DRAFT_NAME_SIZE]; /* empty while it has no name, so that a crash leaves nothing behind
                                 */
};

#define auto_draft __attribute__((cleanup(draft_discard)))
#define NO_DRAFT {.fd = -1}

/* A name that nothing in any folder has. */
void draft_pick_name(char ret[DRAFT_NAME_SIZE]);

int draft_begin(struct draft *draft, int folder, mode_t mode);
/* Waits until the content has gone to the drive, without asking the drive to flush. ext4 flushes
 * before its journal's next commit, so after a crash the name never points to partial content. */
int draft_write_out(const struct draft *draft);
/* Gives the draft this name in its folder, replacing what has the name. A mount point, such as
 * /etc/hosts, cannot be replaced and is overwritten. */
int draft_publish(struct draft *draft, const char *name);
/* The same, but -EEXIST if anything has the name. */
int draft_publish_new(struct draft *draft, const char *name);
/* Copies the content into a file. how is O_TRUNC, or O_APPEND to add all of it or nothing. */
int draft_copy_into(struct draft *draft, int folder, const char *name, int how, mode_t new_mode);
/* Removes what was not published. */
void draft_discard(struct draft *draft);
