/* The link's operations on commands.
 *
 * A command's output offset counts the bytes of stdout and stderr together, in the order in which
 * the agent read them. The agent keeps output until the host acknowledges it, and keeps an ended
 * command until the host releases it, so a new epoch can go on from the end of the host's log. */
#pragma once

#include "lib/base/memory.h"

/* Commands that run, or whose end the host has yet to log. */
#define PROCESS_LIMIT 256
/* The guest's limit is higher, since it still counts commands whose release is on its way. */
#define GUEST_PROCESS_LIMIT (2 * PROCESS_LIMIT)

enum process_operation {
    /* Takes the id and the command. Starts it unless the id is known, then goes on as FOLLOW. */
    LINK_PROCESS_RUN = 32,
    /* Takes the id and the output offset to go on from. The guest sends a description with the
     * nearest offset that it has, then output as data, then the exit as fields. The host sends
     * fields with PROCESS_OUTPUT_OFFSET when asked to, and an end to release the command. */
    LINK_PROCESS_FOLLOW = 33,
    /* The guest sends a description of each command, with its arguments, and then an end. */
    LINK_PROCESS_LIST = 34,
    /* Takes the id. The host sends data (a 64-bit offset in stdin, then bytes) or an end. The guest
     * sends PROCESS_STDIN_OFFSET and PROCESS_STDIN_CLOSED at first, and after each of those. */
    LINK_PROCESS_WRITE = 35,
    /* These take the id, and answer empty fields. */
    LINK_PROCESS_SIGNAL = 36,
    LINK_PROCESS_RESIZE = 37,
    LINK_PROCESS_RELEASE = 38,
};

enum process_tag {
    PROCESS_ID = 1,
    /* The command. */
    PROCESS_ARGUMENT = 2, /* repeated */
    PROCESS_ENV = 3,      /* repeated NAME=VALUE */
    PROCESS_CWD = 4,
    PROCESS_USER = 5,
    PROCESS_TIMEOUT_MS = 6,
    PROCESS_STDIN = 7,
    PROCESS_TERMINAL = 8,
    PROCESS_COLUMNS = 9,
    PROCESS_ROWS = 10,
    /* A description has these beside the id, the folder, the user and PROCESS_TERMINAL. */
    PROCESS_PID = 11,
    PROCESS_STARTED_AT_MS = 12,
    PROCESS_ENDED = 13,
    PROCESS_OUTPUT_OFFSET = 14,
    /* The exit has a code or a signal, and PROCESS_STDIN_OFFSET. */
    PROCESS_EXIT_CODE = 15,
    PROCESS_SIGNAL = 16,
    PROCESS_TIMED_OUT = 17,
    PROCESS_OUT_OF_MEMORY = 18,
    PROCESS_STDIN_OFFSET = 19,
    PROCESS_STDIN_CLOSED = 20,
};

/* An output message is one byte of these flags, then 1 to PROCESS_OUTPUT_CHUNK bytes. */
enum process_output_flag {
    PROCESS_OUTPUT_STDERR = 1,
    PROCESS_OUTPUT_ACKNOWLEDGE = 2,
};

#define PROCESS_OUTPUT_CHUNK (60 * KIB)
