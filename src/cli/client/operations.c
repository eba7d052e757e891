#include "cli/client/operations.h"

#include "cli/terminal/signals.h"

#define OPERATION_POLL_MS 100

static bool is_pending(const struct operation_view *operation)
{
    return text_equal(operation->state, "queued") || text_equal(operation->state, "running");
}

int await_operation(struct client *client, const struct operation_handle *handle, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct operation_view operation = {.state = "queued"};

    if (handle->operation)
        operation = *handle->operation;
    for (int pause_ms = 0; is_pending(&operation); pause_ms = OPERATION_POLL_MS) {
        arena_free(&arena);
        if (signals_sleep(pause_ms, err) < 0 ||
            client_get(client, &arena, operation_view_target(&operation), err, "/v1/operations/%s",
                       handle->operation_id) < 0)
            return error_pass(err);
    }
    if (text_equal(operation.state, "succeeded"))
        return 0;
    return error_say(err, EIO, "%s",
                     operation.terminal_error ? operation.terminal_error->message
                                              : operation.state);
}

int operate(struct client *client, const char *method, const char *path, struct message body,
            struct arena *arena, struct operation_handle *ret, struct error *err)
{
    struct request request = {method, path, body, "Prefer: wait=30"};

    if (client_call(client, &request, arena, operation_handle_target(ret), err) < 0)
        return error_pass(err);
    return await_operation(client, ret, err);
}

int sandbox_act(struct client *client, const char *id, const char *action, struct message body,
                struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *path = arena_format(&arena, "/v1/sandboxes/%s:%s", id, action);

    return operate(client, "POST", path, body, &arena, &(struct operation_handle){0}, err);
}

int sandbox_delete(struct client *client, const char *id, bool force, struct error *err)
{
    auto_arena struct arena arena = {0};
    const char *path = arena_format(&arena, "/v1/sandboxes/%s%s", id, force ? "?force=true" : "");

    return operate(client, "DELETE", path, NO_MESSAGE, &arena, &(struct operation_handle){0}, err);
}
