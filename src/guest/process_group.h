/* Each command has a cgroup, beneath one whose limits leave the agent room to work. Making a cgroup
 * is slow, so one that a command has left empty, and in which nothing was killed, is used again.
 * Thread-safe. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

struct group;

int groups_init(struct error *err);
/* Readable when a group has reached its limit of tasks. Call groups_kill_runaways then. */
int groups_alarm_fd(void);
void groups_kill_runaways(void);

/* With dies_whole, the kernel kills all of the group when it kills one process for memory. */
int group_take(bool dies_whole, struct group **ret, struct error *err);
/* Ends the use of a group, which may be NULL. The processes in it keep running. */
void group_give_back(struct group *group);
/* Keeps the group from being used again. */
void group_retire(struct group *group);

int group_fd(const struct group *group);
void group_kill(struct group *group);
bool group_ran_out_of_memory(struct group *group);
