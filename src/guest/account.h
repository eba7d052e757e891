/* The guest's accounts, as /etc/passwd and /etc/group have them at each call. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

struct account {
    char *name;
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* for setgroups: gid, then the groups that list the account */
    size_t group_count;
    char *home;
    char *shell;
};

#define auto_account __attribute__((cleanup(account_free)))

/* user is NAME, UID or USER:GROUP; NULL or "" is the sandbox's default user. ?NAME is that
 * account if it exists and the default is root, and else the default. A number needs no
 * entry, and neither does root. Anything else without one fails with the reason unknown_user. */
int account_find(const char *user, struct account *ret, struct error *err);
/* Takes a zeroed account too. */
void account_free(struct account *account);
