#include "lib/upstream/netlink.h"

#include <errno.h>

static size_t batch_size(const struct netlink_batch *batch)
{
    return batch->last ? (char *)mnl_nlmsg_get_payload_tail(batch->last) - batch->space : 0;
}

struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                             struct bytes header)
{
    struct nlmsghdr *request = mnl_nlmsg_put_header(batch->space + batch_size(batch));

    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, header.len), header.ptr, header.len);
    batch->last = request;
    return request;
}

int netlink_run(int socket, const struct netlink_batch *batch, void *ret_answer, size_t size)
{
    _Alignas(struct nlmsghdr) char space[4096];
    const struct nlmsghdr *reply = (const struct nlmsghdr *)space;

    if (send(socket, batch->space, batch_size(batch), 0) < 0)
        return -errno;

    /* No acknowledgement was asked for, so silence is success. */
    ssize_t got = recv(socket, space, sizeof(space), MSG_DONTWAIT);
    if (got < 0)
        return errno == EAGAIN && !size ? 0 : -errno;
    if (!mnl_nlmsg_ok(reply, (int)got) || mnl_nlmsg_get_payload_len(reply) < size)
        return -EBADMSG;
    if (reply->nlmsg_type == NLMSG_ERROR)
        return ((const struct nlmsgerr *)mnl_nlmsg_get_payload(reply))->error;
    if (size)
        memcpy(ret_answer, mnl_nlmsg_get_payload(reply), size);
    return 0;
}
