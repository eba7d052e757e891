#include "protocol/gateway/packets.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "protocol/codec/schema.h"

static const char *const types[] = {
    "",          "policy",  "dial",        "sign",     "roots", "report",   "begin", "failed",
    "connected", "refused", "unreachable", "outdated", "cut",   "finished", "pem",   NULL};

SCHEMA(gateway_packet,
       FIELDS(ENUM(type, types, OPTIONAL | LENIENT), EMBED(entry, network_entry),
              FIELD(request, OPTIONAL | LENIENT), FIELD(reading, OPTIONAL | LENIENT)));

/* The seed of jansson's hash tables comes from /dev/urandom. */
void packets_prepare(void)
{
    json_object_seed(0);
}

union attachment {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int packet_pair(int ret[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ret) < 0 ? -errno : 0;
}

int packet_send_typed(int socket, const struct gateway_packet *message, int fd, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    auto_buffer struct buffer text = {0};

    gateway_packet_encode(message, &text);
    if (text.len > GATEWAY_PACKET_LIMIT)
        return -EMSGSIZE;

    struct iovec part = {text.ptr, text.len};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    union attachment attachment = {.space = {0}};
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

int packet_send_file_typed(int socket, const struct gateway_packet *message, struct bytes content)
{
    auto_fd int fd = memfd_create("packet", MFD_CLOEXEC);

    if (fd >= 0 && pwrite(fd, content.ptr, content.len, 0) == (ssize_t)content.len)
        return packet_send_typed(socket, message, fd, 0);
    return -ENOMEM;
}

int packet_receive_typed(int socket, struct arena *arena, struct gateway_packet *ret, int *ret_fd,
                         int timeout_ms)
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
    if ((packet.msg_flags & MSG_TRUNC) ||
        gateway_packet_decode(bytes_of(text, got), arena, ret, &err) < 0)
        return -EBADMSG;
    if (ret_fd)
        *ret_fd = take_fd(&fd);
    return 0;
}
