#include "cli/client/show.h"

#include "cli/terminal/print.h"

int show_reply(struct client *client, const char *path, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct opaque reply = {0};

    if (client_get(client, &arena, opaque_target(&reply), err, "%s", path) < 0)
        return error_pass(err);
    print_whole(reply);
    return 0;
}

int show_list(struct client *client, const char *path, const char *query, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct opaque items = {0};

    if (client_list(client, path, query, &arena, opaque_target(&items), err) < 0)
        return error_pass(err);
    print_whole(items);
    return 0;
}
