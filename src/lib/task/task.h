/* How berth starts berth-node, berth-server and berth-node-listener, each time for one task.
 *
 * The program gets its request and the caller's settings in two files in memory, so no secret is on
 * a command line, and a child that is restarted has the same settings as the first. It also gets
 * the folders and sockets that it needs, already open. When it ends, it writes its result to a
 * pipe. */
#pragma once

#include "lib/config/config.h"
#include "protocol/config/task_request.h"

#define NODE_PROGRAM "berth-node"
#define SERVER_PROGRAM "berth-server"
#define NODE_LISTENER_PROGRAM "berth-node-listener"

/* A task finds /dev/null in place of each that is NULL. */
struct task_resources {
    const int *home;
    const int *claim; /* on the home; the next server waits until every holder is gone */
    const int *listener;
    const int *ready;       /* a pipe, to which a node writes a byte once it serves */
    const int *control_dir; /* holds the database */
    const int *socket_dir;  /* holds node.sock */
};

/* A program is held open, so that after an upgrade a supervisor that still runs goes on starting
 * the children of its own release. */
struct task_program {
    const char *name;
    int fd;
};

int task_program_open(const char *name, struct task_program *ret, struct error *err);

struct task_process {
    pid_t pid;
    int report; /* for task_read_report; the caller closes it */
};

int task_start(const struct task_program *program, const struct config *config,
               struct task_request request, struct task_resources resources,
               struct task_process *ret, struct error *err);

/* Both ends are of the same release, so this goes through the pipe as it is. */
struct task_report {
    int result;
    struct error error; /* if the result is negative */
};

/* For a process that has ended with this wait status. If it left no report, this returns false and
 * makes one that says how "the NAME" ended. */
bool task_read_report(const struct task_process *process, int status, const char *name,
                      struct task_report *ret);

/* Starts the program, waits for it, and returns the task's result. */
int task_run(const char *program, const struct config *config, struct task_request request,
             struct task_resources resources, struct error *err);

/* The rest is for the program that was started. */

struct task {
    struct task_request request;
    struct config config;
    int home, listener, ready, control_dir, socket_dir;
};

/* Does all of main: takes over the task, runs it and reports its result. Returns the exit code. */
int task_main(int argc, char **argv, int (*run)(const struct task *task, struct error *err));

/* Calls this process "berth-NAME" in the list of processes, and NAME in the log. */
void task_set_name(const char *name);

/* Gives up root for this account, as privilege_drop does, and leaves the working folder. */
int task_drop_privileges(const struct task *task, uid_t account, struct error *err);
