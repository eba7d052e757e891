#include "cli/sandbox/create_options.h"

#include "cli/sandbox/text_files.h"
#include "cli/workspace/workspace.h"
#include "lib/base/uuid.h"
#include "lib/policy/policy.h"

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

    for (const char *file; (file = option_next(arguments, "env-file", &position));) {
        auto_buffer struct buffer text = {0};

        if (read_text_file(file, &text, err) < 0 ||
            env_file_parse(buffer_bytes(&text), member(object, "env", json_object), err) < 0)
            return error_wrap(err, "--env-file %s", file);
    }
    return add_variables(arguments, "env", object, "env", err);
}

int add_variables(const struct arguments *arguments, const char *option, json_t *object,
                  const char *key, struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, option, &position));) {
        size_t length = strcspn(pair, "=");
        auto_free char *name = bytes_to_text(bytes_of(pair, length));
        const char *value = pair[length] ? pair + length + 1 : getenv(name);
        if (!length)
            return error_say(err, EINVAL, "--%s takes KEY=VALUE, and the key is missing", option);
        if (!value)
            return error_say(err, EINVAL, "--%s %s has no =VALUE, and is not set here", option,
                             name);
        if (json_object_set_new(member(object, key, json_object), name, json_string(value)) < 0)
            return error_say(err, EINVAL, "--%s %s is not UTF-8", option, name);
    }
    return 0;
}

int add_option_text(const struct arguments *arguments, const char *option, json_t *object,
                    const char *key, struct error *err)
{
    const char *value = option_value(arguments, option);

    if (value && json_object_set_new(object, key, json_string(value)) < 0)
        return error_say(err, EINVAL, "--%s is not UTF-8", option);
    return 0;
}

int add_option_list(const struct arguments *arguments, const char *option, json_t *object,
                    const char *key, struct error *err)
{
    size_t position = 0;

    for (const char *text; (text = option_next(arguments, option, &position));) {
        if (json_array_append_new(member(object, key, json_array), json_string(text)) < 0)
            return error_say(err, EINVAL, "--%s is not UTF-8", option);
    }
    return 0;
}

int add_resources(const struct arguments *arguments, json_t *description, struct error *err)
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

int add_labels(const struct arguments *arguments, json_t *object, struct error *err)
{
    size_t position = 0;

    for (const char *pair; (pair = option_next(arguments, "label", &position));)
        if (!strchr(pair, '='))
            return error_say(err, EINVAL, "--label takes KEY=VALUE, not '%s'", pair);
    return add_variables(arguments, "label", object, "metadata", err);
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

int add_policy(const struct arguments *arguments, json_t *description, struct error *err)
{
    auto_json json_t *egress = json_pack("{ss}", "default_action", "deny");

    if (add_destinations(arguments, "allow", egress, err) < 0 ||
        add_destinations(arguments, "deny", egress, err) < 0)
        return error_pass(err);

    const char *file = option_value(arguments, "policy");
    if (file && json_object_size(egress) > 1)
        return error_say(err, EINVAL, "give --policy, or --allow and --deny, but not both");
    if (file) {
        auto_buffer struct buffer text = {0};
        auto_json json_t *policy = NULL, *rules = NULL;

        if (read_text_file(file, &text, err) < 0 ||
            json_parse(buffer_bytes(&text), &policy, err) < 0 ||
            policy_compile(policy, &rules, err) < 0)
            return error_wrap(err, "--policy %s", file);
        return json_object_set(description, "network_policy", policy);
    }
    if (json_object_size(egress) > 1)
        (void)json_object_set_new(description, "network_policy",
                                  json_pack("{ss sO}", "version", "v1", "egress", egress));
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

int parse_duration(const char *what, const char *text, json_t **ret, struct error *err)
{
    const char *unit = text + strspn(text, "0123456789.");
    char *end = NULL;

    if (strtod(text, &end) <= 0 || end != unit || (*unit && (unit[1] || !strchr("smhd", *unit))))
        return error_say(err, EINVAL, "%s takes a time such as 30s, 5m, 1.5h or 2d, not '%s'", what,
                         text);
    *ret = json_sprintf("%s%s", text, *unit ? "" : "s");
    return 0;
}

int add_times(const struct arguments *arguments, json_t *description, struct error *err)
{
    static const char *const fields[][2] = {{"--max-lifetime", "max_lifetime"},
                                            {"--wait", "wait_for_room"}};

    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const char *text = option_value(arguments, fields[i][0] + strlen("--"));
        json_t *duration = NULL;

        if (text && parse_duration(fields[i][0], text, &duration, err) < 0)
            return error_pass(err);
        (void)json_object_set_new(description, fields[i][1], duration);
    }
    return 0;
}

static int add_idle_policy(const struct arguments *arguments, json_t *description,
                           struct error *err)
{
    const char *timeout = option_value(arguments, "idle-timeout");
    const char *action = option_value(arguments, "idle-action");
    json_t *duration = NULL;

    if (action && (text_equal(timeout, "never") ||
                   (!text_equal(action, "suspend") && !text_equal(action, "delete"))))
        return error_say(err, EINVAL,
                         "--idle-action is suspend or delete, and needs a timeout that ends");
    if (text_equal(timeout, "never"))
        return json_object_set_new(description, "auto_lifecycle", json_object());
    if (timeout && parse_duration("--idle-timeout", timeout, &duration, err) < 0)
        return error_pass(err);
    return json_object_update_new(
        description, json_pack("{so* ss*}", "idle_timeout", duration, "idle_action", action));
}

/* volume_id holds a name until sandbox_create has looked it up. */
static int add_volumes(const struct arguments *arguments, json_t *description, struct error *err)
{
    size_t position = 0;

    for (const char *text; (text = option_next(arguments, "volume", &position));) {
        const char *path = strstr(text, ":/");
        const char *mode = path ? strrchr(path, ':') : NULL;
        bool has_mode = text_equal(mode, ":ro") || text_equal(mode, ":rw");
        json_t *mount =
            !path || path == text
                ? NULL
                : json_pack("{ss% ss% ss}", "volume_id", text, (size_t)(path - text), "mount",
                            path + 1, has_mode ? (size_t)(mode - path - 1) : strlen(path + 1),
                            "permissions", text_equal(mode, ":ro") ? "read_only" : "read_write");
        if (json_array_append_new(member(description, "volume_mounts", json_array), mount) < 0)
            return error_say(err, EINVAL, "--volume takes NAME:/PATH or NAME:/PATH:ro, not '%s'",
                             text);
    }
    return 0;
}

static int add_workspace(const struct arguments *arguments, json_t *description, struct error *err)
{
    const char *folder = option_value(arguments, "workspace");
    auto_json json_t *patterns = json_array();

    if (patterns_add(arguments, patterns, err) < 0)
        return error_pass(err);
    if (!folder)
        return json_array_size(patterns)
                   ? error_say(err, EINVAL, "--include and --exclude go with --workspace")
                   : 0;
    auto_fd int readable = folder_open(AT_FDCWD, folder, err);
    if (readable < 0)
        return error_wrap(err, "--workspace");
    /* git refuses a repository of another account's, and commands may run as any. */
    (void)json_object_update_missing_new(
        member(description, "env", json_object),
        json_pack("{ss}", "GIT_CONFIG_PARAMETERS", "'safe.directory=*'"));
    return json_object_set_new(member(description, "metadata", json_object), WORKSPACE_KEY,
                               json_string(uuid_new().text));
}

int sandbox_describe(const struct arguments *arguments, json_t **ret, struct error *err)
{
    const char *template = option_value(arguments, "template");
    const char *name = option_value(arguments, "name");
    auto_json json_t *description =
        json_pack("{ss sb}", "template", template ? template : "base", "unique_name", true);

    if (!description || (name && json_object_set_new(description, "name", json_string(name)) < 0))
        return error_say(err, EINVAL, "--template and --name must be UTF-8");
    if (template && option_given(arguments, "image"))
        return error_say(err, EINVAL, "give --template or --image, not both");
    if (add_option_text(arguments, "image", description, "image", err) < 0 ||
        add_resources(arguments, description, err) < 0 ||
        add_environment(arguments, description, err) < 0 ||
        add_labels(arguments, description, err) < 0 ||
        add_policy(arguments, description, err) < 0 || check_copies(arguments, err) < 0 ||
        add_idle_policy(arguments, description, err) < 0 ||
        add_times(arguments, description, err) < 0 ||
        add_volumes(arguments, description, err) < 0 ||
        add_option_list(arguments, "secret", description, "secrets", err) < 0 ||
        add_workspace(arguments, description, err) < 0)
        return error_pass(err);
    *ret = take_pointer(description);
    return 0;
}
