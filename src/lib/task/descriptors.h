/* The numbers at which a task's program finds what it is given. */
#pragma once

enum task_fd {
    TASK_FD_PROGRAM = 3,
    TASK_FD_REQUEST,
    TASK_FD_SETTINGS,
    TASK_FD_REPORT,
    TASK_FD_HOME,
    TASK_FD_CLAIM,
    TASK_FD_LISTENER,
    TASK_FD_READY,
    TASK_FD_CONTROL_DIR,
    TASK_FD_SOCKET_DIR,
    TASK_FD_END
};

/* The program's only argument. Without it, the program was started by hand. */
#define TASK_ARGUMENT "--task"
