#include "node/remote/session.h"

#include <poll.h>

static bool caller_has_left(void *call)
{
    return io_wait(((struct call *)call)->fd, POLLRDHUP, deadline_after(0)) > 0;
}

int remote_session_of(const struct node *node, struct call *call, struct bucket_session *ret,
                      struct error *err)
{
    *ret = (struct bucket_session){node->bucket, .is_canceled = call ? caller_has_left : NULL,
                                   .context = call};
    if (!node->bucket)
        return error_refuse(err, ENOTSUP, REASON_NO_BUCKET, "this node has no bucket; set one");
    return 0;
}
