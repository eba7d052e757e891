/* Looks up the guest's accounts in /etc/passwd and /etc/group, as those files are at the time of
 * each call. */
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

/* user is NAME, UID or USER:GROUP. NULL or "" means the sandbox's default user. ?NAME means that
 * account if it exists and the default user is root, and otherwise the default user.
 *
 * A number needs no line in /etc/passwd, and neither does root. Any other name without one fails
 * with the reason unknown_user. */
int account_find(const char *user, struct account *ret, struct error *err);
/* Takes a zeroed account too. */
void account_free(struct account *account);
