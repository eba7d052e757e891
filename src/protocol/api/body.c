#include "protocol/api/body.h"

#include "protocol/api/input_json.h"

int client_body_parse(struct bytes text, struct client_body *ret, struct error *err)
{
    return input_parse(text, &ret->tree, err);
}

struct client_body client_body_empty(void)
{
    return (struct client_body){json_object()};
}

void client_body_free(struct client_body *body)
{
    json_decref(take_pointer(body->tree));
}

int client_body_read(struct client_body body, struct arena *arena, struct message ret,
                     struct error *err)
{
    struct input input = input_open(body.tree, arena, err);

    memset(ret.value, 0, ret.schema->size);
    input_read_fields(&input, ret);
    return input_result(&input);
}

int client_text_read(struct bytes text, struct arena *arena, struct message ret, struct error *err)
{
    auto_client_body struct client_body body = {0};

    if (client_body_parse(text, &body, err) < 0)
        return error_pass(err);
    return client_body_read(body, arena, ret, err);
}

void client_body_append_canonical(struct client_body body, struct buffer *into)
{
    if (body.tree)
        json_append_with(into, body.tree, JSON_COMPACT | JSON_SORT_KEYS);
}
