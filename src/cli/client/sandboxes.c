#include "cli/client/sandboxes.h"

#include <signal.h>
#include <strings.h>

#include "cli/template/jobs.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/transfer/transfer.h"
#include "cli/workspace/push.h"
#include "lib/base/uuid.h"

/* Short, since Ctrl-C waits for the answer that names the new sandbox. */
#define CREATE_PREFERENCE "Prefer: wait=2"
#define OPERATION_POLL_MS 100
#define SHORTEST_ID 4

const char *short_id(const char *id)
{
    return id + strlen(id) - min_size(strlen(id), SHORT_ID_LENGTH);
}

int await_operation(struct client *client, const json_t *handle, struct error *err)
{
    auto_json json_t *operation = json_incref(json_object_get(handle, "operation"));

    for (int pause_ms = 0;; pause_ms = OPERATION_POLL_MS) {
        const char *state = json_get_text(operation, "state", "queued");
        if (text_equal(state, "succeeded"))
            return 0;
        if (!text_equal(state, "queued") && !text_equal(state, "running")) {
            const json_t *failure = json_object_get(operation, "terminal_error");
            return error_say(err, EIO, "%s", json_get_text(failure, "message", state));
        }
        json_decref(take_pointer(operation));
        if (signals_sleep(pause_ms, err) < 0 ||
            client_get(client, &operation, err, "/v1/operations/%s",
                       json_get_text(handle, "operation_id", "")) < 0)
            return error_pass(err);
    }
}

static int look_up_volumes(struct client *client, json_t *description, struct error *err)
{
    json_t *mount;
    size_t index;

    json_array_foreach (json_object_get(description, "volume_mounts"), index, mount) {
        auto_free char *id = NULL;
        if (volume_find(client, json_get_text(mount, "volume_id", ""), &id, err) < 0)
            return error_pass(err);
        (void)json_object_set_new(mount, "volume_id", json_string(id));
    }
    return 0;
}

static int look_up_image(struct client *client, json_t *description, struct error *err)
{
    auto_json json_t *options = json_pack("{sO}", "image", json_object_get(description, "image"));
    auto_json json_t *variant = NULL;

    if (!options)
        return 0;
    if (job_import(client, options, &variant, err) < 0)
        return error_pass(err);
    (void)json_object_del(description, "image");
    return json_object_set(description, "template", json_object_get(variant, "reference"));
}

int sandbox_create(struct client *client, json_t *description, json_t **ret_handle,
                   struct error *err)
{
    struct request request = {"POST", "/v1/sandboxes", description, CREATE_PREFERENCE,
                              .ignores_signals = true};

    if (look_up_volumes(client, description, err) < 0 ||
        look_up_image(client, description, err) < 0 || signals_check(err) < 0)
        return error_pass(err);
    return client_call(client, &request, ret_handle, err);
}

int sandbox_prepare(struct client *client, const json_t *description, const json_t *handle,
                    const struct arguments *arguments, struct error *err)
{
    size_t position = 0;

    if (await_operation(client, handle, err) < 0)
        return error_pass(err);
    if (workspace_of(description) &&
        workspace_send(client, workspace_of(description), json_get_text(handle, "sandbox_id", ""),
                       arguments, err) < 0)
        return error_wrap(err, "--workspace");
    for (const char *pair; (pair = option_next(arguments, "copy", &position));) {
        auto_free char *source = NULL;
        struct guest_path destination = {json_get_text(handle, "sandbox_id", ""),
                                         split_copy(pair, &source),
                                         option_value(arguments, "user")};
        if (transfer_upload(client, source, &destination, err) < 0)
            return error_wrap(err, "--copy %s", pair);
    }
    return signals_check(err);
}

int operate(struct client *client, const char *method, const char *path, const json_t *body,
            json_t **ret_handle, struct error *err)
{
    struct request request = {method, path, body, "Prefer: wait=30"};
    auto_json json_t *handle = NULL;

    if (client_call(client, &request, &handle, err) < 0 || await_operation(client, handle, err) < 0)
        return error_pass(err);
    if (ret_handle)
        *ret_handle = take_pointer(handle);
    return 0;
}

int sandbox_act(struct client *client, const char *id, const char *action, const json_t *body,
                struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s:%s", id, action);

    return operate(client, "POST", path, body, NULL, err);
}

int sandbox_delete(struct client *client, const char *id, bool force, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s%s", id, force ? "?force=true" : "");

    return operate(client, "DELETE", path, NULL, NULL, err);
}

bool sandbox_discard(struct client *client, const char *id)
{
    int stop = signals_stop_pending();
    struct error err;

    /* The signal that brought us here must not cut the deletion short. Another may. */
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

int process_list(struct client *client, const char *sandbox, bool ended_too, json_t **ret,
                 struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/processes", sandbox);

    return client_list(client, path, ended_too ? "state=all&" : "", ret, err);
}

static bool process_matches(const json_t *process, const char *reference)
{
    const char *id = json_get_text(process, "process_id", "");

    if (!reference)
        return !process_has_ended(process);
    return strcasecmp(id, reference) == 0 ||
           (strlen(reference) >= SHORTEST_ID &&
            strncasecmp(short_id(id), reference, strlen(reference)) == 0);
}

int process_find(struct client *client, const char *sandbox, const char *reference,
                 enum process_default fallback, json_t **ret, struct error *err)
{
    auto_json json_t *processes = NULL;
    json_t *found = NULL;
    size_t count = 0;

    if (process_list(client, sandbox, true, &processes, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(processes); i++) {
        if (process_matches(json_array_get(processes, i), reference)) {
            found = json_array_get(processes, i);
            count++;
        }
    }
    if (!reference && count != 1 && fallback == THE_LATEST_ONE && json_array_size(processes)) {
        found = found ? found : json_array_get(processes, json_array_size(processes) - 1);
        count = 1;
    }
    if (count > 1)
        return error_say(err, EINVAL, "%zu commands fit; name one from `berth ps %s`", count,
                         short_id(sandbox));
    if (count == 0 && reference)
        return error_say(err, ENOENT, "no command has the id '%s'; `berth ps -a %s` lists them",
                         reference, short_id(sandbox));
    if (count == 0)
        return error_say(err, ENOENT, "no command is running in this sandbox");
    *ret = json_incref(found);
    return 0;
}

int process_signal(struct client *client, const char *sandbox, const char *process, int number,
                   struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/processes/%s:%s", sandbox, process,
                                       number == SIGKILL ? "kill" : "signal");
    auto_json json_t *body = json_pack("{si}", "signal", number);

    return client_call(client, &(struct request){"POST", path, body}, NULL, err);
}
