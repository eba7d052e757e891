#include "lib/base/seqpacket.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(SEQPACKET_FD_LIMIT * sizeof(int))];
};

void fd_list_close(struct fd_list *list)
{
    while (list->count)
        close_fd(&list->fds[--list->count]);
}

int seqpacket_pair(int ret[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ret) < 0 ? -errno : 0;
}

/* A packet with no descriptor goes by send, so a filter can forbid sendmsg and with it the passing
 * of descriptors. */
static ssize_t try_to_send(int socket, struct bytes packet, const struct fd_list *fds)
{
    if (!fds->count)
        return send(socket, packet.ptr, packet.len, SEND_FLAGS);

    size_t size = fds->count * sizeof(int);
    struct iovec part = {(void *)packet.ptr, packet.len};
    union attachment attachment = {.space = {0}};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &attachment,
                             .msg_controllen = CMSG_SPACE(size)};

    attachment.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(attachment.space + CMSG_LEN(0), fds->fds, size);
    return sendmsg(socket, &message, SEND_FLAGS);
}

int seqpacket_send(int socket, struct bytes packet, struct fd_list fds, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);

    while (try_to_send(socket, packet, &fds) < 0) {
        int waited = errno == EAGAIN ? io_wait(socket, POLLOUT, deadline) : -errno;
        if (waited < 0)
            return waited;
        if (timeout_ms != FOREVER && !deadline_left(deadline))
            return -ETIMEDOUT;
    }
    return 0;
}

static ssize_t receive(int socket, void *into, size_t size, size_t most_fds, int fatal_flags,
                       struct fd_list *ret_fds, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    struct iovec part = {into, size};
    union attachment attachment = {.space = {0}};
    /* The kernel closes whatever descriptors do not fit. */
    struct msghdr message = {
        .msg_iov = &part,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen =
            most_fds ? CMSG_LEN(min_size(most_fds, SEQPACKET_FD_LIMIT) * sizeof(int)) : 0};
    auto_fd_list struct fd_list fds = {0};
    ssize_t got;

    while ((got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)) < 0) {
        /* A peer that leaves packets unread is reported once, ahead of its own last packets. */
        if (errno == ECONNRESET)
            continue;
        int waited = errno == EAGAIN ? io_wait(socket, POLLIN, deadline) : -errno;
        if (waited < 0)
            return waited;
    }
    if (CMSG_FIRSTHDR(&message) && attachment.header.cmsg_type == SCM_RIGHTS) {
        fds.count = (attachment.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds.fds, attachment.space + CMSG_LEN(0), fds.count * sizeof(int));
    }
    if (got == 0)
        return -ECONNRESET;
    if (message.msg_flags & fatal_flags)
        return -EBADMSG;
    if (ret_fds) {
        *ret_fds = fds;
        fds.count = 0;
    }
    return got;
}

ssize_t seqpacket_receive(int socket, void *into, size_t size, size_t most_fds,
                          struct fd_list *ret_fds, int timeout_ms)
{
    return receive(socket, into, size, most_fds, MSG_TRUNC | MSG_CTRUNC, ret_fds, timeout_ms);
}

ssize_t seqpacket_receive_optional_fd(int socket, void *into, size_t size, int *ret_fd,
                                      int timeout_ms)
{
    struct fd_list fds = {0};
    ssize_t got = receive(socket, into, size, 1, MSG_TRUNC, &fds, timeout_ms);

    *ret_fd = fds.count ? fds.fds[0] : -1;
    return got;
}

int memory_file_new(struct bytes content)
{
    auto_fd int fd = memfd_create("berth", MFD_CLOEXEC);
    int result = fd < 0 ? -errno : io_write_at(fd, content, 0);

    return result < 0 ? result : take_fd(&fd);
}
