/* Only the kernel's log shows every kind of failure: a lost write, damage, an aborted journal and a
 * shutdown. The report goes to the console, which the keeper reads anyway. A stream on the link
 * would have to be opened again after each restore. */
#include "guest/filesystem_watch.h"

#include <fcntl.h>

#include "lib/base/io.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "protocol/condition.h"

#define RECORD_LIMIT (8 * KIB)
/* A record that a program wrote includes a facility in its level, so its number is higher than
 * this. */
#define KERNEL_ERROR_LEVEL 3

static _Atomic bool has_failed;
static int kernel_log = -1;

/* A record is "LEVEL,...;TEXT". The drives are vda and so on; a user's loop devices do not count.
 */
static bool tells_of_failure(const char *record)
{
    static const char *const beginnings[] = {"EXT4-fs error (device vd",
                                             "Aborting journal on device vd",
                                             "Buffer I/O error on device vd", "erofs: (device vd"};
    const char *text = strchr(record, ';');

    if (!text++ || strtol(record, NULL, 10) > KERNEL_ERROR_LEVEL)
        return false;
    for (size_t i = 0; i < COUNT_OF(beginnings); i++) {
        if (text_starts_with(text, beginnings[i]))
            return true;
    }
    return text_starts_with(text, "EXT4-fs (vd") && strstr(text, "shut down requested");
}

static void *watch(void *unused)
{
    static char record[RECORD_LIMIT + 1];

    while (!has_failed) {
        ssize_t got = read(kernel_log, record, RECORD_LIMIT);

        /* EPIPE says that records were overwritten before they were read. */
        if (got < 0 && errno != EPIPE && errno != EINTR)
            return NULL;
        record[got < 0 ? 0 : got] = '\0';
        has_failed = tells_of_failure(record);
    }
    filesystem_watch_remind();
    return NULL;
}

int filesystem_watch_start(struct error *err)
{
    kernel_log = open("/dev/kmsg", O_RDONLY | O_CLOEXEC);

    int result = kernel_log < 0 ? -errno : thread_start(watch, NULL, NULL);
    return result < 0 ? error_set(err, result, "watch the kernel's log") : 0;
}

void filesystem_watch_remind(void)
{
    if (has_failed)
        log_error(FILESYSTEM_FAILURE_NOTICE);
}
