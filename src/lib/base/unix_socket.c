#include "lib/base/unix_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static struct sockaddr_un address_in(int dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (dir == AT_FDCWD)
        text_set(address.sun_path, sizeof(address.sun_path), name);
    else
        (void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", dir,
                       name);
    return address;
}

int unix_listen(int dir, const char *name, struct error *err)
{
    struct sockaddr_un address = address_in(dir, name);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);

    (void)unlinkat(dir, name, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_set(err, errno, "listen on %s", name);
    return take_fd(&fd);
}

int unix_connect(int dir, const char *name, struct error *err)
{
    struct sockaddr_un address = address_in(dir, name);
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);

    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return error_set(err, errno, "connect to %s", name);
    return take_fd(&fd);
}

int unix_accept(int listener, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);

    for (;;) {
        int waited = io_wait(listener, POLLIN, deadline);
        if (waited < 0)
            return waited;
        int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);
        if (fd >= 0)
            return fd;
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
            return -errno;
    }
}

int unix_pair(int ret[2], struct error *err)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, ret) < 0)
        return error_set(err, errno, "create a socket pair");
    return 0;
}

static struct msghdr message_with(struct iovec *part, union rights *rights)
{
    return (struct msghdr){
        .msg_iov = part, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof(*rights)};
}

int unix_send_fd(int socket, int fd, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    struct iovec part = {"", 1};
    union rights rights = {.space = {0}};
    struct msghdr message = message_with(&part, &rights);

    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(rights.space + CMSG_LEN(0), &fd, sizeof(fd));
    while (sendmsg(socket, &message, MSG_NOSIGNAL) < 0) {
        int waited =
            errno == EAGAIN || errno == EINTR ? io_wait(socket, POLLOUT, deadline) : -errno;
        if (waited < 0)
            return waited;
    }
    return 0;
}

int unix_receive_fd(int socket, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    char byte;
    struct iovec part = {&byte, 1};
    union rights rights = {.space = {0}};
    struct msghdr message = message_with(&part, &rights);
    ssize_t got;
    int fd;

    /* Room for exactly one, so that a peer cannot slip in a second. */
    message.msg_controllen = CMSG_LEN(sizeof(fd));
    while ((got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0) {
        int waited = errno == EAGAIN || errno == EINTR ? io_wait(socket, POLLIN, deadline) : -errno;
        if (waited < 0)
            return waited;
    }
    if (got == 0)
        return -ECONNRESET;
    if (!CMSG_FIRSTHDR(&message) || rights.header.cmsg_type != SCM_RIGHTS)
        return -EBADMSG;
    memcpy(&fd, rights.space + CMSG_LEN(0), sizeof(fd));
    return fd;
}
