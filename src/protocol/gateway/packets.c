#include "protocol/gateway/packets.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int packet_pair(int ret[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ret) < 0 ? -errno : 0;
}

int packet_send(int socket, json_t *message, int fd, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    char text[GATEWAY_PACKET_LIMIT];
    struct iovec part = {text, json_dumpb(message, text, sizeof(text), JSON_COMPACT)};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    union attachment attachment = {.space = {0}};

    json_decref(message);
    if (!part.iov_len || part.iov_len > sizeof(text))
        return -EMSGSIZE;
    if (fd >= 0) {
        attachment.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(attachment.space + CMSG_LEN(0), &fd, sizeof(fd));
        packet.msg_control = &attachment;
        packet.msg_controllen = sizeof(attachment);
    }
    while (sendmsg(socket, &packet, MSG_NOSIGNAL | MSG_DONTWAIT) < 0) {
        int waited = errno == EAGAIN ? io_wait(socket, POLLOUT, deadline) : -errno;
        if (waited < 0)
            return waited;
    }
    return 0;
}

int packet_send_file(int socket, json_t *message, struct bytes content)
{
    auto_fd int fd = memfd_create("packet", MFD_CLOEXEC);

    if (fd >= 0 && pwrite(fd, content.ptr, content.len, 0) == (ssize_t)content.len)
        return packet_send(socket, message, fd, 0);
    json_decref(message);
    return -ENOMEM;
}

int packet_receive(int socket, json_t **ret, int *ret_fd, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    char text[GATEWAY_PACKET_LIMIT];
    struct iovec part = {text, sizeof(text)};
    union attachment attachment = {.space = {0}};
    /* The kernel closes whatever descriptors do not fit. */
    struct msghdr packet = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &attachment,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    auto_fd int fd = -1;
    struct error err;
    ssize_t got;

    while ((got = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC | MSG_DONTWAIT)) < 0) {
        /* A peer that leaves packets unread is reported once, ahead of its own last words. */
        if (errno == ECONNRESET)
            continue;
        int waited = errno == EAGAIN ? io_wait(socket, POLLIN, deadline) : -errno;
        if (waited < 0)
            return waited;
    }
    if (CMSG_FIRSTHDR(&packet) && attachment.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, attachment.space + CMSG_LEN(0), sizeof(fd));
    if (got == 0)
        return -ECONNRESET;
    if ((packet.msg_flags & MSG_TRUNC) || json_parse(bytes_of(text, got), ret, &err) < 0)
        return -EBADMSG;
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}
