/* The commands that the host has not yet released, and the thread that watches them. That thread
 * reaps children, enforces timeouts, and drains the pipes that an ended command's children still
 * write to. */
#pragma once

#include <sys/types.h>

#include "guest/process_group.h"
#include "lib/base/io.h"
#include "lib/base/thread.h"
#include "lib/base/uuid.h"

enum {
    SOURCE_STDOUT, /* or the terminal */
    SOURCE_STDERR,
    SOURCE_COUNT
};

struct chunk {
    struct chunk *next;
    size_t size;
    uint8_t message[]; /* the flags, then size bytes */
};

/* Belongs to the one thread that follows the command. */
struct output {
    int sources[SOURCE_COUNT];
    /* What the host has not acknowledged, from the offset start to end. */
    struct chunk *first, *last;
    int64_t start, end;
    int64_t cost;
    /* Once the exit was seen: how much more of each source the command itself may have written. */
    bool exit_seen;
    size_t remaining[SOURCE_COUNT];
    struct buffer exit; /* empty until all output is read */
};

struct command {
    struct command *next;
    struct uuid id;
    int users;
    bool starting;
    bool listed;
    /* Fixed once it has started. */
    pid_t pid;
    bool terminal;
    struct buffer description;
    struct buffer arguments;
    int wake; /* an eventfd that tells the follower of the exit, or of a successor */

    struct group *group;
    int64_t deadline; /* by a clock that stands still in a pause */
    bool timed_out;
    bool ended;
    int wait_status;
    /* The agent holds the command's end of the terminal while the command runs. Otherwise the
     * terminal would report its end whenever the command closed its own descriptors for it. */
    int terminal_peer;

    int input;
    int64_t input_offset;
    bool input_in_line;
    uint64_t writer; /* only the latest writer and follower may go on */
    uint64_t follower;
    bool followed;
    struct output output;
};

/* Guards the table and each command, except for its output and the members that are fixed. */
extern pthread_mutex_t commands_lock;
extern pthread_cond_t commands_changed;

int commands_init(struct error *err);

/* These need the lock. A new command is marked as starting, and both the table and the caller count
 * as its users. */
struct command *commands_first(void);
int command_add(struct uuid id, struct command **ret, struct error *err);
/* Waits for one that is starting, and adds a user. NULL if there is none. */
struct command *command_find(struct uuid id);
void command_set_timeout(struct command *command, int64_t timeout_ms);

/* These take the lock themselves. */
int command_of_request(struct bytes request, struct command **ret, struct error *err);
void command_forget(struct command *command);
void command_put(struct command **command);
/* Whether no process was left before the timeout. */
bool commands_await_no_children(int timeout_ms);

#define auto_command __attribute__((cleanup(command_put)))

/* Takes over the descriptor, and discards what comes from it until its last writer has gone. */
void discard_until_end(int *source);
