#include "keeper/worker/console.h"

#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "lib/base/thread.h"
#include "lib/vmm/jail.h"
#include "protocol/condition.h"

#define PIPE VM_FOLDER "/console.pipe"
#define LOG VM_FOLDER "/console.log"
#define OLDER_LOG LOG ".1"
#define LOG_LIMIT (128 * KIB)
#define READ_SIZE (64 * KIB)
/* A rest between reads, so that a guest that floods its console costs the keeper little. */
#define REST_MS 20
#define PANIC_MARK "Kernel panic"
/* More than the longest text that is searched for, which two reads may divide. */
#define OVERLAP 32

struct console {
    pthread_mutex_t lock;
    pthread_t thread;
    int dir; /* borrowed */
    int pipe;
    int stop;
    int halts;
    _Atomic bool has_shown_failure;
    struct buffer unsearched;
};

bool console_shows_halt(struct bytes output)
{
    static const char *const last_words[] = {"System halted", "reboot: Power down"};

    for (size_t i = 0; output.len && i < COUNT_OF(last_words); i++) {
        if (memmem(output.ptr, output.len, last_words[i], strlen(last_words[i])))
            return true;
    }
    return false;
}

static void search(struct console *console, struct bytes output)
{
    struct buffer *text = &console->unsearched;

    buffer_append(text, output);
    if (memmem(text->ptr, text->len, FILESYSTEM_FAILURE_NOTICE, strlen(FILESYSTEM_FAILURE_NOTICE)))
        console->has_shown_failure = true;

    bool has_halted = console_shows_halt(buffer_bytes(text));
    buffer_drop_front(text, has_halted ? text->len : text->len - min_size(text->len, OVERLAP));
    if (has_halted)
        (void)eventfd_write(console->halts, 1);
}

static void drain(struct console *console)
{
    scoped_lock(&console->lock);
    auto_free uint8_t *chunk = alloc_resize(NULL, 1, READ_SIZE);
    ssize_t got = read(console->pipe, chunk, READ_SIZE);
    struct stat status;

    if (got <= 0)
        return;
    if (fstatat(console->dir, LOG, &status, 0) == 0 && status.st_size + got > LOG_LIMIT)
        (void)renameat(console->dir, LOG, console->dir, OLDER_LOG);
    auto_fd int log = openat(console->dir, LOG, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log >= 0)
        (void)!write(log, chunk, got);
    search(console, bytes_of(chunk, got));
}

static void *keep_draining(void *argument)
{
    struct console *console = argument;
    struct pollfd watched[] = {{console->stop, POLLIN}, {console->pipe, POLLIN}};

    do {
        if (poll(watched, COUNT_OF(watched), FOREVER) > 0 && watched[1].revents)
            drain(console);
    } while (io_wait(console->stop, POLLIN, deadline_after(REST_MS)) < 0);
    return NULL;
}

int console_start(int dir, struct console **ret, struct error *err)
{
    if (mkfifoat(dir, PIPE, 0600) < 0 && errno != EEXIST)
        return error_set(err, errno, "create " PIPE);
    /* Open for writing too, so that the pipe never reports an end. */
    auto_fd int reader = openat(dir, PIPE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    auto_fd int stop = reader < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    auto_fd int halts = stop < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (halts < 0)
        return error_set(err, errno, "open " PIPE);

    auto_free struct console *console = alloc_zeroed(sizeof(*console));
    *console = (struct console){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .dir = dir,
                                .pipe = reader,
                                .stop = stop,
                                .halts = halts};
    int started = thread_start(keep_draining, console, &console->thread);
    if (started < 0)
        return error_set(err, started, "start the console's thread");
    take_fd(&reader);
    take_fd(&stop);
    take_fd(&halts);
    *ret = take_pointer(console);
    return 0;
}

int console_halt_fd(const struct console *console)
{
    return console->halts;
}

bool console_has_shown_failure(const struct console *console)
{
    return console->has_shown_failure;
}

int console_open_writer(int dir, int access, struct error *err)
{
    int fd = openat(dir, PIPE, access | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? error_set(err, errno, "open " PIPE) : fd;
}

void console_summarize(struct bytes log, size_t limit, struct buffer *into)
{
    /* A panic's cause comes first, and pages of registers after it. */
    const uint8_t *panic =
        log.len ? memmem(log.ptr, log.len, PANIC_MARK, strlen(PANIC_MARK)) : NULL;
    size_t start = panic ? (size_t)(panic - log.ptr) : log.len - min_size(log.len, limit);
    size_t end = min_size(log.len, start + limit);
    size_t before = into->len;
    bool gap = false;

    for (size_t i = start; i < end; i++) {
        if (log.ptr[i] <= ' ' || log.ptr[i] > '~') {
            gap = into->len > before;
            continue;
        }
        buffer_printf(into, "%s%c", gap ? " " : "", log.ptr[i]);
        gap = false;
    }
}

void console_tail(struct console *console, size_t limit, struct buffer *into)
{
    auto_buffer struct buffer log = {0};
    struct error missing;

    drain(console);
    scoped_lock(&console->lock);
    (void)file_read(console->dir, OLDER_LOG, 2 * LOG_LIMIT, &log, &missing);
    (void)file_read(console->dir, LOG, 2 * LOG_LIMIT, &log, &missing);
    console_summarize(buffer_bytes(&log), limit, into);
}

void console_stop(struct console *console)
{
    if (!console)
        return;
    (void)eventfd_write(console->stop, 1);
    pthread_join(console->thread, NULL);
    close_fd(&console->pipe);
    close_fd(&console->stop);
    close_fd(&console->halts);
    buffer_free(&console->unsearched);
    free(console);
}
