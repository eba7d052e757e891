#include "guest/names.h"

#include <limits.h>

#include "guest/mounts.h"
#include "lib/base/io.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "protocol/link/guest_machine.h"

/* It has the length of a short id, so that replace_in_place can swap it for one. */
#define FIRST_HOSTNAME "sandbox-base"
#define OWN_ADDRESS "127.0.1.1"
#define LOCAL_HOSTS "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback"
#define HOSTS_START LOCAL_HOSTS "\n" OWN_ADDRESS "\t"
#define HOSTS_LIMIT (16 * MIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char current[HOST_NAME_MAX + 1];
static int hostname_fd = -1;
static int hosts_fd = -1;

/* Writes in place, since the file is a mount point and cannot be replaced. */
static void rewrite(int fd, struct bytes content)
{
    if (fd >= 0 && (pwrite(fd, content.ptr, content.len, 0) < 0 || ftruncate(fd, content.len) < 0))
        log_warning("update a file in /etc: %s", strerror(errno));
}

static int provide(const char *name, const char *content)
{
    struct error err;
    int fd = mounts_cover_setting(name, &err);

    if (fd < 0)
        log_warning("%s", err.text);
    rewrite(fd, bytes_of_text(content));
    return fd;
}

static void update_hosts(const char *hostname)
{
    auto_buffer struct buffer hosts = {0};
    auto_free char *old_line = text_format("\n" OWN_ADDRESS "\t%s\n", current);

    if (lseek(hosts_fd, 0, SEEK_SET) < 0 || io_read_to_end(hosts_fd, HOSTS_LIMIT, &hosts) < 0)
        return;
    const char *text = buffer_text(&hosts);
    const char *found = strstr(text, old_line);
    auto_free char *updated = text_format("%.*s\n" OWN_ADDRESS "\t%s\n%s",
                                          (int)(found ? (size_t)(found - text) : hosts.len), text,
                                          hostname, found ? found + strlen(old_line) : "");
    rewrite(hosts_fd, bytes_of_text(updated));
}

/* Swaps in a name of the same length with two system calls. Every create waits for this, and under
 * emulation each new path through the kernel must first be translated. */
static bool replace_in_place(int fd, const char *before, const char *hostname)
{
    size_t offset = strlen(before), length = strlen(current);
    char found[sizeof(HOSTS_START) + sizeof(current)];

    return length == strlen(hostname) &&
           pread(fd, found, offset + length + 1, 0) == (ssize_t)(offset + length + 1) &&
           memcmp(found, before, offset) == 0 && memcmp(found + offset, current, length) == 0 &&
           found[offset + length] == '\n' &&
           pwrite(fd, hostname, length, (off_t)offset) == (ssize_t)length;
}

int names_set_hostname(const char *hostname, struct error *err)
{
    scoped_lock(&lock);

    if (text_equal(hostname, current))
        return 0;
    if (sethostname(hostname, strlen(hostname)) < 0)
        return error_set(err, errno, "set the host name %s", hostname);

    if (!replace_in_place(hostname_fd, "", hostname)) {
        auto_free char *line = text_format("%s\n", hostname);
        rewrite(hostname_fd, bytes_of_text(line));
    }
    if (!replace_in_place(hosts_fd, HOSTS_START, hostname))
        update_hosts(hostname);
    text_set(current, sizeof(current), hostname);
    return 0;
}

void names_init(void)
{
    auto_fd int resolver = provide("resolv.conf", "nameserver " GUEST_GATEWAY "\n");
    struct error err;

    hostname_fd = provide("hostname", "");
    hosts_fd = provide("hosts", LOCAL_HOSTS);
    if (names_set_hostname(FIRST_HOSTNAME, &err) < 0)
        log_warning("%s", err.text);
}
