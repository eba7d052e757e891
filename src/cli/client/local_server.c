#include "cli/client/local_server.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>

#include "cli/client/scope.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "lib/base/file.h"
#include "lib/base/program.h"
#include "lib/base/spawning.h"
#include "lib/config/home.h"

#define START_TIMEOUT_MS (120 * 1000)
#define LOG_ROTATION_SIZE (16 * MIB)
#define QUOTED_LOG 700

/* The server runs in "/", so that it keeps no filesystem from being unmounted. So it needs the
 * absolute path of its home. */
static int make_home_absolute(struct error *err)
{
    auto_free char *path = home_path();

    if (path[0] == '/')
        return 0;
    auto_free char *here = get_current_dir_name();
    if (!here)
        return error_set(err, errno, "find the working folder");
    auto_free char *absolute = text_format("%s/%s", here, path);
    return setenv("BERTH_HOME", absolute, 1) < 0 ? error_set(err, errno, "set BERTH_HOME") : 0;
}

static int spawn_detached(int announcement, int log, pid_t *ret, struct error *err)
{
    /* systemd ends a user's scopes once the last process of their last login has gone. So setsid
     * stays behind in this login for as long as the server runs, as the server itself would. */
    const char *argv[3 + SCOPE_WORDS + 3] = {"setsid", "--fork", "--wait"};
    const char **command = scope_prefix(argv + 3) ? argv + 3 + SCOPE_WORDS : argv;
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
        return error_set(err, errno, "find this program");
    if (make_home_absolute(err) < 0)
        return error_pass(err);
    memcpy(command, (const char *[]){self, "serve", NULL}, 3 * sizeof(*command));

    auto_free char *program = command == argv ? text_copy(self) : program_find(argv[0]);
    auto_fd int root = open("/", O_PATH | O_CLOEXEC);
    *ret = !program ? -ENOENT
                    : spawn_program(&(struct spawn_plan){program, argv,
                                                         SPAWN_FDS(SPAWN_NULL, announcement, log),
                                                         .dir = &root, .detached = true});
    return *ret < 0 ? error_set(err, *ret, "start %s", argv[0]) : 0;
}

static int open_log(int home, struct error *err)
{
    struct stat status;

    if (fstatat(home, "server.log", &status, 0) == 0 && status.st_size > LOG_ROTATION_SIZE)
        (void)renameat(home, "server.log", home, "server.log.old");
    int log = openat(home, "server.log", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return log < 0 ? error_set(err, errno, "open server.log") : log;
}

static int quote_last_line(int log, off_t start, struct error *err)
{
    char text[QUOTED_LOG + 1] = "";
    off_t end = lseek(log, 0, SEEK_END);
    ssize_t length =
        pread(log, text, QUOTED_LOG, end - start > QUOTED_LOG ? end - QUOTED_LOG : start);

    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';
    const char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    if (text_starts_with(line, "berth: "))
        line += strlen("berth: ");
    return error_say(err, EIO, "the server did not start: %s",
                     *line ? line : "it gave no reason in server.log");
}

/* The server prints its URL once it answers. True if it did, false if it ended first. */
static int await_announcement(int announcement, int64_t deadline, struct error *err)
{
    struct pollfd watched = {announcement, POLLIN};
    char url[256];

    while (poll(&watched, 1, deadline_left(deadline)) <= 0) {
        if (signals_check(err) < 0)
            return error_pass(err);
        if (!deadline_left(deadline))
            return error_say(err, ETIMEDOUT, "the server is slow to start; see server.log");
    }
    return read(announcement, url, sizeof(url)) > 0;
}

static int start_alone(int home, int64_t deadline, char **ret_url, struct error *err)
{
    auto_fd int log = open_log(home, err);
    int ends[2];
    pid_t server = 0;

    if (log < 0)
        return error_pass(err);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "start the server");
    auto_fd int announcement = ends[0];
    off_t log_start = lseek(log, 0, SEEK_END);
    int result = spawn_detached(ends[1], log, &server, err);
    close_fd(&ends[1]);
    if (result < 0 || (result = await_announcement(announcement, deadline, err)) < 0)
        return error_pass(err);

    if (!result)
        (void)spawn_wait(server);
    /* A server that was started by hand may have claimed the home first, and will do as well as
     * ours. */
    if (home_server_url(home, ret_url, err) < 0)
        return quote_last_line(log, log_start, err);
    if (result)
        print_notice("started a server at %s; `berth shutdown` ends it", *ret_url);
    return 0;
}

int local_server_start(int home, char **ret_url, struct error *err)
{
    if (home_allows_start(home, err) < 0)
        return error_pass(err);

    auto_fd int lock = openat(home, "start.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    int64_t deadline = deadline_after(START_TIMEOUT_MS);

    if (lock < 0)
        return error_set(err, errno, "open start.lock");
    while (flock(lock, LOCK_EX) < 0) {
        if (errno != EINTR)
            return error_set(err, errno, "lock start.lock");
        if (signals_check(err) < 0)
            return error_pass(err);
    }
    int found = home_server_url(home, ret_url, err);
    return found == -ESRCH ? start_alone(home, deadline, ret_url, err) : found;
}
