#include "cli/sandbox/create_options.h"

#include "cli/sandbox/text_files.h"
#include "cli/terminal/option_values.h"
#include "cli/workspace/selection.h"
#include "lib/base/utf8.h"
#include "lib/policy/policy.h"
#include "protocol/cli/lifecycles.h"
#include "protocol/cli/replies.h"
#include "protocol/cli/workspace.h"
#include "protocol/images/names.h"

const struct option_rule create_options[] = {
    {"template", 0, "NAME", "what to start from (default: base)"},
    {"image", 0, "REF", "or an image in a registry, which is imported on first use"},
    {"name", 0, "NAME", "a name to use in place of the id, which no other sandbox has"},
    {"cpus", 0, "N", "virtual CPUs"},
    {"memory", 0, "MIB", "memory"},
    {"disk", 0, "MIB", "disk"},
    {"env", 'e', "KEY[=VALUE]", "set a variable, or pass on yours; repeatable"},
    {"env-file", 0, "FILE", "set a variable for each line KEY=VALUE; --env outranks it"},
    {"label", 'l', "KEY=VALUE", "add to its metadata, for `berth ls` and `berth rm`; repeatable"},
    {"copy", 0, "SRC:DST", "copy a file or folder in, as `berth cp` does; repeatable"},
    {"workspace", 0, "DIR", "copy a folder to " WORKSPACE_PATH ", for `berth pull` to bring back"},
    PATTERN_OPTIONS,
    {"volume", 0, "NAME:PATH[:ro]", "mount a volume; repeatable"},
    {"idle-timeout", 0, "DURATION",
     "suspend it after so long unused, until the next use; or never"},
    {"idle-action", 0, "ACTION", "suspend, or delete"},
    LIFETIME_OPTION,
    ROOM_OPTION,
    {"secret", 0, "NAME", "open its hosts, and set NAME to its placeholder; repeatable"},
    {"allow", 0, "DEST", "open NAME, *.NAME, ADDRESS, CIDR or * [:PORT], or @PROFILE"},
    {"deny", 0, "DEST", "close part of what --allow opens; both are repeatable"},
    {"policy", 0, "FILE", "a network policy in JSON, in place of those two"},
    {0},
};

int read_environment(const struct arguments *arguments, struct arena *arena, struct text_map *into,
                     struct error *err)
{
    size_t position = 0;

    for (const char *file; (file = option_next(arguments, "env-file", &position));) {
        auto_buffer struct buffer text = {0};

        if (read_text_file(file, &text, err) < 0 ||
            env_file_parse(buffer_bytes(&text), arena, into, err) < 0)
            return error_wrap(err, "--env-file %s", file);
    }
    return option_read_variables(arguments, "env", arena, into, err);
}

int read_size(const struct arguments *arguments, struct sandbox_size *ret, struct error *err)
{
    if (option_read_count(arguments, "cpus", "", &ret->vcpus, err) < 0 ||
        option_read_count(arguments, "memory", " of MiB", &ret->memory_mib, err) < 0)
        return error_pass(err);
    return option_read_count(arguments, "disk", " of MiB", &ret->disk_mib, err);
}

int read_labels(const struct arguments *arguments, struct arena *arena, struct text_map *into,
                struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, "label", &position));)
        if (!strchr(pair, '='))
            return error_say(err, EINVAL, "--label takes KEY=VALUE, not '%s'", pair);
    return option_read_variables(arguments, "label", arena, into, err);
}

static int read_destinations(const struct arguments *arguments, const char *option,
                             struct arena *arena, struct policy_destination_list *into,
                             struct error *err)
{
    size_t position = 0;

    for (const char *text; (text = option_next(arguments, option, &position));) {
        struct policy_destination *destination = LIST_ADD(arena, into, {0});

        if (policy_parse_destination(text, arena, destination, err) < 0)
            return error_wrap(err, "--%s", option);
    }
    return 0;
}

static int read_policy_file(const char *path, struct arena *arena, struct network_policy *ret,
                            struct error *err)
{
    auto_buffer struct buffer text = {0};
    struct rule_list rules = {0};

    if (read_text_file(path, &text, err) < 0 ||
        object_or_list_decode(buffer_bytes(&text), arena, network_policy_target(ret), err) < 0 ||
        policy_compile(ret, arena, &rules, err) < 0)
        return error_wrap(err, "--policy %s", path);
    return 0;
}

int read_policy(const struct arguments *arguments, struct arena *arena, struct opaque *ret,
                struct error *err)
{
    const char *file = option_value(arguments, "policy");
    struct network_policy policy = CLOSED_POLICY;

    if (read_destinations(arguments, "allow", arena, &policy.egress.allow, err) < 0 ||
        read_destinations(arguments, "deny", arena, &policy.egress.deny, err) < 0)
        return error_pass(err);

    bool has_destinations = policy.egress.allow.count || policy.egress.deny.count;
    if (file && has_destinations)
        return error_say(err, EINVAL, "give --policy, or --allow and --deny, but not both");
    if (file && read_policy_file(file, arena, &policy, err) < 0)
        return error_pass(err);
    if (file || has_destinations)
        ret->json = message_text(network_policy_message(&policy), arena);
    return 0;
}

/* A host's path may hold a colon, so the split is at the last ":/", or else at the last colon. */
const char *split_copy(const char *pair, char **ret_source)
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

static int read_idle_policy(const struct arguments *arguments, struct create_body *body,
                            struct error *err)
{
    bool is_never = text_equal(option_value(arguments, "idle-timeout"), "never");
    const char *action = option_value(arguments, "idle-action");

    if (action && (is_never || (!text_equal(action, "suspend") && !text_equal(action, "delete"))))
        return error_say(err, EINVAL,
                         "--idle-action is suspend or delete, and needs a timeout that ends");
    if (is_never) {
        body->settings.idle.auto_lifecycle = LIFECYCLE_NEVER_IDLE;
        return 0;
    }
    body->idle_action = action;
    return option_read_duration(arguments, "idle-timeout", &body->settings.idle.timeout_ms, err);
}

static int read_volumes(const struct arguments *arguments, struct arena *arena,
                        struct new_sandbox *sandbox, struct error *err)
{
    size_t position = 0;

    for (const char *text; (text = option_next(arguments, "volume", &position));) {
        const char *colon = strstr(text, ":/");

        if (!colon || colon == text || !text_is_utf8(text))
            return error_say(err, EINVAL, "--volume takes NAME:/PATH or NAME:/PATH:ro, not '%s'",
                             text);

        const char *path = colon + 1, *mode = strrchr(colon, ':');
        bool is_read_only = text_equal(mode, ":ro");
        size_t length =
            is_read_only || text_equal(mode, ":rw") ? (size_t)(mode - path) : strlen(path);
        LIST_ADD(arena, &sandbox->volume_names,
                 arena_text_of_bytes(arena, bytes_of(text, colon - text)));
        LIST_ADD(arena, &sandbox->body.settings.volumes,
                 {.mount = arena_text_of_bytes(arena, bytes_of(path, length)),
                  .read_only = is_read_only});
    }
    return 0;
}

static int read_workspace(const struct arguments *arguments, struct arena *arena,
                          struct text_map *env, struct text_map *labels, struct error *err)
{
    const char *folder = option_value(arguments, "workspace");
    struct text_list patterns = {0};

    if (patterns_add(arguments, arena, &patterns, err) < 0)
        return error_pass(err);
    if (!folder)
        return patterns.count
                   ? error_say(err, EINVAL, "--include and --exclude go with --workspace")
                   : 0;
    auto_fd int readable = folder_open(AT_FDCWD, folder, err);
    if (readable < 0)
        return error_wrap(err, "--workspace");
    /* git refuses a repository that another account owns, and commands may run as any account. */
    if (!text_map_get(*env, "GIT_CONFIG_PARAMETERS"))
        text_map_set(arena, env, "GIT_CONFIG_PARAMETERS", "'safe.directory=*'");
    text_map_set(arena, labels, WORKSPACE_KEY, uuid_new().text);
    return 0;
}

int sandbox_describe(const struct arguments *arguments, struct arena *arena,
                     struct new_sandbox *ret, struct error *err)
{
    const char *template = option_value(arguments, "template");
    struct new_sandbox sandbox = {.body = {.template = template ? template : DEFAULT_TEMPLATE,
                                           .name = option_value(arguments, "name"),
                                           .unique_name = true}};
    struct create_body *body = &sandbox.body;
    struct sandbox_settings *settings = &body->settings;
    struct text_map labels = {0};

    if (!text_is_utf8(template) || !text_is_utf8(body->name))
        return error_say(err, EINVAL, "--template and --name must be UTF-8");
    if (template && option_given(arguments, "image"))
        return error_say(err, EINVAL, "give --template or --image, not both");
    if (option_read_text(arguments, "image", &sandbox.image, err) < 0 ||
        read_size(arguments, &body->resources.size, err) < 0 ||
        read_environment(arguments, arena, &body->env, err) < 0 ||
        read_labels(arguments, arena, &labels, err) < 0 ||
        read_policy(arguments, arena, &settings->policy, err) < 0 ||
        check_copies(arguments, err) < 0 || read_idle_policy(arguments, body, err) < 0 ||
        option_read_duration(arguments, "max-lifetime", &settings->lifetime_ms, err) < 0 ||
        option_read_duration(arguments, "wait", &body->wait_for_room_ms, err) < 0 ||
        read_volumes(arguments, arena, &sandbox, err) < 0 ||
        option_read_list(arguments, "secret", arena, &settings->secrets, err) < 0 ||
        read_workspace(arguments, arena, &body->env, &labels, err) < 0)
        return error_pass(err);
    if (labels.count)
        settings->metadata.json = message_text(text_map_message(&labels), arena);
    *ret = sandbox;
    return 0;
}
