#include "protocol/e2b/loose_body.h"

#include "protocol/codec/schema.h"

void loose_body_read(struct client_body body, struct arena *arena, struct message ret)
{
    auto_json json_t *tree = body.tree ? json_incref(body.tree) : json_object();
    struct error err;

    if (message_from_json(tree, arena, ret, &err) < 0)
        abort();
}
