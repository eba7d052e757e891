#include "guest/system.h"

#include <fcntl.h>
#include <linux/random.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/reboot.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "guest/filesystem_watch.h"
#include "guest/identity.h"
#include "guest/mounts.h"
#include "guest/names.h"
#include "guest/paths.h"
#include "guest/process.h"
#include "guest/trust.h"
#include "guest/volumes.h"
#include "guest/workspace.h"
#include "lib/base/file.h"
#include "lib/base/thread.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"

#define ENTROPY_LIMIT 256
#define NANOSECONDS 1000000000

static int random_fd = -1;
static sem_t end_wished;

static int ping(struct stream *stream, struct bytes request, struct error *err)
{
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

static int set_clock(int64_t wall_ns, struct error *err)
{
    struct timespec now = {wall_ns / NANOSECONDS, wall_ns % NANOSECONDS};

    if (wall_ns > 0 && clock_settime(CLOCK_REALTIME, &now) < 0)
        return error_set(err, errno, "set the clock");
    return 0;
}

/* Without a reseed, the copies of one snapshot would draw the same random numbers for up to a
 * minute. */
static int reseed(struct bytes request, struct error *err)
{
    struct {
        int bits;
        int size;
        uint8_t bytes[ENTROPY_LIMIT];
    } gift;
    struct bytes entropy;

    if (!fields_next(&request, PREPARE_ENTROPY, &entropy))
        return 0;
    gift.size = (int)min_size(entropy.len, ENTROPY_LIMIT);
    gift.bits = gift.size * 8;
    memcpy(gift.bytes, entropy.ptr, gift.size);
    if (ioctl(random_fd, RNDADDENTROPY, &gift) < 0 || ioctl(random_fd, RNDRESEEDCRNG) < 0)
        return error_set(err, errno, "reseed the random generator");
    return 0;
}

/* A template's start command began before the sandbox had its variables. If it wants them, it
 * creates this file, and the agent writes them there. */
static void publish_environment(void)
{
    auto_fd int fd = open("/run/berth/environ", O_WRONLY | O_TRUNC | O_NONBLOCK | O_CLOEXEC);
    auto_free char **env = fd < 0 ? NULL : identity_env();

    for (char **at = env; at && *at && io_write_all(fd, bytes_of(*at, strlen(*at) + 1), 0) == 0;)
        at++;
}

static int prepare(struct stream *stream, struct bytes request, struct error *err)
{
    auto_free char *hostname = fields_text(request, PREPARE_HOSTNAME);

    if (set_clock(fields_integer(request, PREPARE_WALL_NS, 0), err) < 0 || reseed(request, err) < 0)
        return error_pass(err);
    workspace_note_time();
    filesystem_watch_remind();
    if (hostname) {
        if (names_set_hostname(hostname, err) < 0)
            return error_pass(err);
        identity_set(request);
        publish_environment();
        if (volumes_prepare(request, err) < 0)
            return error_pass(err);
        /* An image may name a working folder that it does not have. */
        auto_free char *workdir = identity_workdir();
        if (workdir)
            (void)file_make_folder(workdir, true);
    }
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

static int trust(struct stream *stream, struct bytes request, struct error *err)
{
    trust_install(request);
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

static int sync_drives(struct stream *stream, struct bytes request, struct error *err)
{
    if (fields_integer(request, SYNC_FOR_STOP, 0))
        process_end_all();
    sync();
    /* sync() reports no failure. syncfs() does, and after sync() it has little left to write. */
    int result = syncfs(mounts_disk()) < 0 ? -errno : volumes_sync();
    if (result < 0)
        return path_error(err, result, "sync", "the sandbox's filesystems");
    return stream_reply(stream, bytes_of(NULL, 0), err);
}

/* The number that follows the label in a file of /proc, or 0. */
static int64_t read_number(const char *path, const char *label)
{
    auto_buffer struct buffer text = {0};
    struct error ignored;

    (void)file_read(AT_FDCWD, path, 64 * KIB, &text, &ignored);
    const char *found = strstr(buffer_text(&text), label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

static int report_usage(struct stream *stream, struct bytes request, struct error *err)
{
    auto_buffer struct buffer reply = {0};
    struct statvfs disk;
    int64_t used_kib =
        read_number("/proc/meminfo", "MemTotal:") - read_number("/proc/meminfo", "MemAvailable:");

    fields_add_integer(&reply, USAGE_TASKS, read_number("/proc/loadavg", "/"));
    fields_add_integer(&reply, USAGE_TASK_LIMIT, read_number("/proc/sys/kernel/threads-max", ""));
    fields_add_integer(&reply, USAGE_MEMORY_BYTES, used_kib * KIB);
    fields_add_integer(&reply, USAGE_CACHE_BYTES, read_number("/proc/meminfo", "\nCached:") * KIB);
    if (statvfs("/", &disk) == 0) {
        fields_add_integer(&reply, USAGE_DISK_BYTES,
                           (int64_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize));
        fields_add_integer(&reply, USAGE_DISK_LIMIT, (int64_t)(disk.f_blocks * disk.f_frsize));
    }
    return stream_reply(stream, buffer_bytes(&reply), err);
}

const struct link_handler system_handlers[] = {
    {LINK_PING, ping},          {LINK_PREPARE, prepare}, {LINK_SYNC, sync_drives},
    {LINK_USAGE, report_usage}, {LINK_TRUST, trust},     {0},
};

void system_end_vm(void)
{
    sync();
    (void)reboot(RB_AUTOBOOT);
    _exit(EXIT_FAILURE);
}

static void wish_end(int signal_number)
{
    sem_post(&end_wished);
}

static void *await_end(void *unused)
{
    while (sem_wait(&end_wished) < 0)
        continue;
    process_end_all();
    system_end_vm();
}

int system_init(struct error *err)
{
    const int signals[] = {SIGTERM, SIGUSR1, SIGUSR2};
    const struct sigaction action = {.sa_handler = wish_end, .sa_flags = SA_RESTART};

    random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    if (random_fd < 0)
        return error_set(err, errno, "open /dev/urandom");

    if (filesystem_watch_start(err) < 0)
        return error_pass(err);

    sem_init(&end_wished, 0, 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        (void)sigaction(signals[i], &action, NULL);
    int result = thread_start(await_end, NULL, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}
