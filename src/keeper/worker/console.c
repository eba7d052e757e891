#include "keeper/worker/console.h"

#include <poll.h>

#include "keeper/confined/monitor_link.h"
#include "lib/base/thread.h"
#include "protocol/condition.h"

#define LOG_LIMIT (128 * KIB)
#define READ_SIZE (64 * KIB)
/* A rest between reads, so that a guest that floods its console costs the keeper little. */
#define REST_MS 20
#define PANIC_MARK "Kernel panic"
/* More than the longest text that is searched for, which two reads may divide. */
#define OVERLAP 32

struct console {
    pthread_mutex_t lock;
    int pipe;
    int log, older_log; /* or -1 */
    bool has_shown_failure;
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
    if (!console->has_shown_failure && memmem(text->ptr, text->len, FILESYSTEM_FAILURE_NOTICE,
                                              strlen(FILESYSTEM_FAILURE_NOTICE))) {
        console->has_shown_failure = true;
        monitor_tell(REQUEST_NOTE_FILESYSTEM_FAILURE);
    }

    bool has_halted = console_shows_halt(buffer_bytes(text));
    buffer_drop_front(text, has_halted ? text->len : text->len - min_size(text->len, OVERLAP));
    if (has_halted)
        monitor_tell(REQUEST_NOTE_HALT);
}

static void open_log(struct console *console, enum keeper_request_kind kind)
{
    struct error ignored;

    (void)monitor_ask(&(struct keeper_request){kind}, &console->log, &ignored);
}

/* On a full disk the output is lost, and the next write tries again. */
static void store(struct console *console, struct bytes output)
{
    struct stat status;

    if (console->log < 0)
        open_log(console, REQUEST_OPEN_CONSOLE_LOG);
    if (fstat(console->log, &status) == 0 && status.st_size + (off_t)output.len > LOG_LIMIT) {
        close_fd(&console->older_log);
        console->older_log = console->log;
        open_log(console, REQUEST_TURN_CONSOLE_LOG);
    }
    (void)!write(console->log, output.ptr, output.len);
}

static void drain(struct console *console)
{
    scoped_lock(&console->lock);
    auto_free uint8_t *chunk = alloc_resize(NULL, 1, READ_SIZE);
    ssize_t got = read(console->pipe, chunk, READ_SIZE);

    if (got <= 0)
        return;
    store(console, bytes_of(chunk, got));
    search(console, bytes_of(chunk, got));
}

static void *keep_draining(void *argument)
{
    struct console *console = argument;

    for (;;) {
        if (io_wait(console->pipe, POLLIN, FOREVER) > 0)
            drain(console);
        clock_sleep_ms(REST_MS);
    }
    return NULL;
}

int console_start(int pipe, struct console **ret, struct error *err)
{
    auto_free struct console *console = alloc_zeroed(sizeof(*console));

    *console = (struct console){PTHREAD_MUTEX_INITIALIZER, pipe, .log = -1, .older_log = -1};
    int started = thread_start(keep_draining, console, NULL);
    if (started < 0)
        return error_set(err, started, "start the console's thread");
    *ret = take_pointer(console);
    return 0;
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

static void read_log(int log, struct buffer *into)
{
    ssize_t got = pread(log, buffer_reserve(into, 2 * LOG_LIMIT), 2 * LOG_LIMIT, 0);

    if (got > 0)
        buffer_commit(into, got);
}

void console_tail(struct console *console, size_t limit, struct buffer *into)
{
    auto_buffer struct buffer log = {0};

    drain(console);
    scoped_lock(&console->lock);
    /* An earlier keeper may have written it. */
    if (console->log < 0)
        open_log(console, REQUEST_OPEN_CONSOLE_LOG);
    read_log(console->older_log, &log);
    read_log(console->log, &log);
    console_summarize(buffer_bytes(&log), limit, into);
}
