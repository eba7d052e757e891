#include "cli/sandboxes.h"

#include <signal.h>
#include <strings.h>

#include "base/uuid.h"
#include "cli/print.h"
#include "cli/signals.h"
#include "cli/transfer.h"
#include "policy/policy.h"

/* Short, since Ctrl-C waits for the answer that names the new sandbox. */
#define CREATE_PREFERENCE "Prefer: wait=2"
#define OPERATION_POLL_MS 100
#define SHORTEST_ID 4

const struct option_rule create_options[] = {
    {"template", 0, "NAME", "what to start from (default: base)"},
    {"name", 0, "NAME", "a name to use in place of the id"},
    {"cpus", 0, "N", "virtual CPUs"},
    {"memory", 0, "MIB", "memory"},
    {"disk", 0, "MIB", "disk"},
    {"env", 'e', "KEY[=VALUE]", "set a variable, or pass on yours; repeatable"},
    {"copy", 0, "SRC:DST", "copy a file or folder in, as `berth cp` does; repeatable"},
    {"allow", 0, "DEST", "open NAME, *.NAME, ADDRESS, CIDR or *, with an optional :PORT"},
    {"deny", 0, "DEST", "close part of what --allow opens; both are repeatable"},
    {0},
};

const char *short_id(const char *id)
{
    return id + strlen(id) - min_size(strlen(id), SHORT_ID_LENGTH);
}

int sandbox_find(struct client *client, const char *reference, char **ret_id, struct error *err)
{
    auto_free char *escaped = url_escaped(reference);
    auto_json json_t *page = NULL;
    struct uuid uuid;

    if (text_starts_with(reference, "sbx_") && uuid_parse(reference + strlen("sbx_"), &uuid)) {
        *ret_id = text_format("sbx_%s", uuid.text);
        return 0;
    }
    if (*reference && client_get(client, &page, err, "/v1/sandboxes?ref=%s", escaped) < 0)
        return error_pass(err);

    const json_t *matches = json_object_get(page, "data");
    if (json_array_size(matches) == 0)
        return error_say(err, ENOENT, "no sandbox is called '%s'; `berth ls` lists them",
                         reference);
    if (json_array_size(matches) > 1)
        return error_say(err, EINVAL, "'%s' fits %zu sandboxes; use an id from `berth ls`",
                         reference, json_array_size(matches));
    *ret_id = url_escaped(json_get_text(json_array_get(matches, 0), "id", ""));
    return 0;
}

/* The member of that name, made of empty if it is missing. */
static json_t *member(json_t *object, const char *key, json_t *(*empty)(void))
{
    if (!json_object_get(object, key))
        (void)json_object_set_new(object, key, empty());
    return json_object_get(object, key);
}

int add_environment(const struct arguments *arguments, json_t *object, struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, "env", &position));) {
        size_t length = strcspn(pair, "=");
        auto_free char *name = bytes_to_text(bytes_of(pair, length));
        const char *value = pair[length] ? pair + length + 1 : getenv(name);
        if (!length)
            return error_say(err, EINVAL, "--env takes KEY=VALUE, and the key is missing");
        if (!value)
            return error_say(err, EINVAL, "--env %s has no =VALUE, and is not set here", name);
        if (json_object_set_new(member(object, "env", json_object), name, json_string(value)) < 0)
            return error_say(err, EINVAL, "--env %s is not UTF-8", name);
    }
    return 0;
}

static int add_resources(const struct arguments *arguments, json_t *description, struct error *err)
{
    static const char *const fields[][2] = {
        {"cpus", "vcpu"}, {"memory", "memory_mib"}, {"disk", "disk_mib"}};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *text = option_value(arguments, fields[i][0]);
        int64_t amount;
        if (!text)
            continue;
        if (!text_to_integer(text, 1, INT32_MAX, &amount))
            return error_say(err, EINVAL, "--%s takes a whole number%s above 0, not '%s'",
                             fields[i][0], i ? " of MiB" : "", text);
        (void)json_object_set_new(member(description, "resources", json_object), fields[i][1],
                                  json_integer(amount));
    }
    return 0;
}

static int add_destinations(const struct arguments *arguments, const char *verdict, json_t *egress,
                            struct error *err)
{
    size_t position = 0;

    for (const char *text; (text = option_next(arguments, verdict, &position));) {
        json_t *destination = NULL;
        if (policy_parse_destination(text, &destination, err) < 0)
            return error_wrap(err, "--%s", verdict);
        (void)json_array_append_new(member(egress, verdict, json_array), destination);
    }
    return 0;
}

static int add_policy(const struct arguments *arguments, json_t *description, struct error *err)
{
    auto_json json_t *egress = json_pack("{ss}", "default_action", "deny");

    if (add_destinations(arguments, "allow", egress, err) < 0 ||
        add_destinations(arguments, "deny", egress, err) < 0)
        return error_pass(err);
    if (json_object_size(egress) > 1)
        (void)json_object_set_new(description, "network_policy",
                                  json_pack("{ss sO}", "version", "v1", "egress", egress));
    return 0;
}

/* A host's path may hold a colon, so the split is at the last ":/", or else at the last colon. */
static const char *split_copy(const char *pair, char **ret_source)
{
    const char *colon = strrchr(pair, ':');

    for (const char *at = pair; (at = strstr(at, ":/")); at++)
        colon = at;
    *ret_source = bytes_to_text(bytes_of(pair, colon ? colon - pair : 0));
    return colon ? colon + 1 : "";
}

static int check_copies(const struct arguments *arguments, struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, "copy", &position));) {
        auto_free char *source = NULL;
        if (!*split_copy(pair, &source) || !*source)
            return error_say(err, EINVAL, "--copy takes SRC:DST, not '%s'", pair);
        if (access(source, R_OK) < 0)
            return error_set(err, errno, "--copy %s", source);
    }
    return 0;
}

int sandbox_describe(const struct arguments *arguments, json_t **ret, struct error *err)
{
    const char *template = option_value(arguments, "template");
    const char *name = option_value(arguments, "name");
    auto_json json_t *description = json_pack("{ss}", "template", template ? template : "base");

    if (!description || (name && json_object_set_new(description, "name", json_string(name)) < 0))
        return error_say(err, EINVAL, "--template and --name must be UTF-8");
    if (add_resources(arguments, description, err) < 0 ||
        add_environment(arguments, description, err) < 0 ||
        add_policy(arguments, description, err) < 0 || check_copies(arguments, err) < 0)
        return error_pass(err);
    *ret = take_pointer(description);
    return 0;
}

static int await_operation(struct client *client, const json_t *handle, struct error *err)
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

int sandbox_request(struct client *client, const json_t *description, json_t **ret_handle,
                    struct error *err)
{
    struct request request = {"POST", "/v1/sandboxes", description, CREATE_PREFERENCE,
                              .ignores_signals = true};

    if (signals_check(err) < 0)
        return error_pass(err);
    return client_call(client, &request, ret_handle, err);
}

int sandbox_furnish(struct client *client, const json_t *handle, const struct arguments *arguments,
                    struct error *err)
{
    size_t position = 0;

    if (await_operation(client, handle, err) < 0)
        return error_pass(err);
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

static int operate(struct client *client, const char *method, const char *path, const json_t *body,
                   struct error *err)
{
    struct request request = {method, path, body, "Prefer: wait=30"};
    auto_json json_t *handle = NULL;

    if (client_call(client, &request, &handle, err) < 0)
        return error_pass(err);
    return await_operation(client, handle, err);
}

int sandbox_act(struct client *client, const char *id, const char *action, const json_t *body,
                struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s:%s", id, action);

    return operate(client, "POST", path, body, err);
}

int sandbox_delete(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s", id);

    return operate(client, "DELETE", path, NULL, err);
}

bool sandbox_discard(struct client *client, const char *id)
{
    int stop = signals_stop_pending();
    struct error err;

    /* The signal that brought us here must not cut the deletion short. Another may. */
    while (signals_take())
        continue;
    bool gone = sandbox_delete(client, id, &err) == 0 || err.code == ENOENT;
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
