#include "cli/sandbox/create.h"

#include <signal.h>

#include "cli/client/references.h"
#include "cli/template/jobs.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/transfer/transfer.h"
#include "cli/workspace/push.h"

/* The wait is short, because Ctrl-C takes effect only once the reply has named the new sandbox. */
#define CREATE_PREFERENCE "Prefer: wait=2"

static int look_up_volumes(struct client *client, const struct new_sandbox *sandbox,
                           struct arena *arena, struct volume_mount_list *ret, struct error *err)
{
    *ret = (struct volume_mount_list){0};
    for (size_t i = 0; i < sandbox->volume_names.count; i++) {
        struct volume_mount *mount = LIST_ADD(arena, ret, sandbox->body.settings.volumes.items[i]);
        auto_free char *id = NULL;

        if (volume_find(client, sandbox->volume_names.items[i], &id, err) < 0)
            return error_pass(err);
        if (!uuid_parse(id, &mount->volume))
            return error_say(err, EPROTO, "the server gave a malformed id");
    }
    return 0;
}

static int import_image(struct client *client, const char *image, struct arena *arena,
                        const char **ret_template, struct error *err)
{
    struct variant_view variant = {0};

    if (job_import(client, (struct import_body){.image = image}, arena, &variant, err) < 0)
        return error_pass(err);
    *ret_template = variant.reference;
    return 0;
}

int sandbox_create(struct client *client, const struct new_sandbox *sandbox, struct arena *arena,
                   struct operation_handle *ret, struct error *err)
{
    struct create_body body = sandbox->body;
    struct request request = {"POST", "/v1/sandboxes", create_body_message(&body),
                              CREATE_PREFERENCE, .ignores_signals = true};

    if (look_up_volumes(client, sandbox, arena, &body.settings.volumes, err) < 0 ||
        (sandbox->image && import_image(client, sandbox->image, arena, &body.template, err) < 0) ||
        signals_check(err) < 0)
        return error_pass(err);
    return client_call(client, &request, arena, operation_handle_target(ret), err);
}

bool sandbox_has_workspace(const struct new_sandbox *sandbox)
{
    return workspace_of(&sandbox->body.settings, NULL);
}

int sandbox_prepare(struct client *client, const struct new_sandbox *sandbox,
                    const struct operation_handle *handle, const struct arguments *arguments,
                    struct error *err)
{
    struct uuid workspace;
    size_t position = 0;

    if (await_operation(client, handle, err) < 0)
        return error_pass(err);
    if (workspace_of(&sandbox->body.settings, &workspace) &&
        workspace_send(client, workspace, handle->sandbox_id, arguments, err) < 0)
        return error_wrap(err, "--workspace");
    for (const char *pair; (pair = option_next(arguments, "copy", &position));) {
        auto_free char *source = NULL;
        struct guest_path destination = {handle->sandbox_id, split_copy(pair, &source),
                                         option_value(arguments, "user")};

        if (transfer_upload(client, source, &destination, err) < 0)
            return error_wrap(err, "--copy %s", pair);
    }
    return signals_check(err);
}

bool sandbox_discard(struct client *client, const char *id)
{
    int stop = signals_stop_pending();
    struct error err;

    /* The signal that is ending berth must not cut the deletion short. A further one may. */
    while (signals_take())
        continue;
    bool gone = sandbox_delete(client, id, false, &err) == 0 || err.code == ENOENT;
    if (!gone)
        print_notice("the sandbox may remain, and `berth rm %s` deletes it: %s", short_id(id),
                     err.text);
    if (stop)
        (void)raise(stop);
    return gone;
}
