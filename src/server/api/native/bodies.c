#include "server/api/native/bodies.h"

#include "lib/image/catalog.h"
#include "lib/policy/policy.h"
#include "lib/policy/secrets.h"
#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/idle_body.h"
#include "server/control/resources/volumes.h"

#define TEMPLATE_PART_LIMIT 255
#define TEMPLATE_CHARACTERS LETTERS_AND_DIGITS "._-"
#define ARGUMENT_BYTES_LIMIT (256 * KIB)

static bool is_run_of(const char *text, const char *characters, size_t min, size_t max)
{
    size_t length = strspn(text, characters);

    return !text[length] && length >= min && length <= max;
}

static bool is_template_reference(const char *text)
{
    static const char digest_mark[] = "@sha256:";
    size_t name_length = strspn(text, TEMPLATE_CHARACTERS);
    const char *rest = text + name_length;

    if (!name_length || name_length > TEMPLATE_PART_LIMIT)
        return false;
    if (text_starts_with(rest, digest_mark))
        return is_run_of(rest + strlen(digest_mark), DIGITS "abcdefABCDEF", 12, 64);
    return !*rest ||
           (*rest == ':' && is_run_of(rest + 1, TEMPLATE_CHARACTERS, 1, TEMPLATE_PART_LIMIT));
}

static void check_runtime(struct input *input)
{
    const char *runtime = input_text(input, "runtime", 0, SIZE_MAX);

    if (!runtime || text_equal(runtime, "fc") || text_equal(runtime, "firecracker"))
        return;
    if (text_equal(runtime, "ch") || text_equal(runtime, "cloud-hypervisor") ||
        text_equal(runtime, "gv") || text_equal(runtime, "gvisor"))
        input_reject(input, "runtime",
                     "%s is not supported; leave it out or send \"fc\" for this host's best VMM",
                     runtime);
    input_reject_shape(input, "runtime", "\"fc\" or \"firecracker\": this host's best VMM");
}

/* Hands a new value, which may be NULL, to the array that owns it. */
static json_t *keep(json_t *made, json_t *value)
{
    return json_array_append_new(made, value) == 0 ? value : NULL;
}

static json_t *read_mounts(struct input *outer)
{
    json_t *given = input_array(outer, "volume_mounts", 0, 2 * VOLUME_MAX_MOUNTS), *entry;
    json_t *mounts = json_array();
    size_t index;

    json_array_foreach (given, index, entry) {
        struct input input = input_within(outer, "volume_mounts", entry);
        const char *access = input_text(&input, "permissions", 0, SIZE_MAX);
        struct uuid volume = {0};

        input_require(&input, "volume_id");
        input_require(&input, "mount");
        if (!uuid_parse(input_text(&input, "volume_id", 0, SIZE_MAX), &volume))
            input_reject(&input, "volume_id", "must be a UUID");
        if (access && !text_equal(access, "read_only") && !text_equal(access, "read_write"))
            input_reject_shape(&input, "permissions", "read_write or read_only");
        json_array_append_new(mounts, json_pack("{s:s, s:s*, s:b}", "volume", volume.text, "mount",
                                                input_text(&input, "mount", 1, PATH_LIMIT),
                                                "read_only", text_equal(access, "read_only")));
    }
    return mounts;
}

/* Also ends the reading: a policy is compiled only if nothing else was at fault. */
static int compile_policy(const struct input *input, const json_t *policy, json_t *made,
                          json_t **ret_rules, struct error *err)
{
    struct error refusal;

    if (input_result(input) < 0)
        return error_pass(err);
    if (policy_compile(policy, ret_rules, &refusal) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s%s",
                            text_starts_with(refusal.text, "network_policy") ? ""
                                                                             : "network_policy: ",
                            refusal.text);
    (void)keep(made, *ret_rules);
    return 0;
}

static const char *read_name(struct input *input, size_t limit)
{
    const char *name = input_text(input, "name", 0, limit);

    return name && *name ? name : NULL;
}

/* It asks for a name by which a person can find the sandbox. */
static bool read_unique_name(struct input *input, const char *name)
{
    bool is_wanted = input_flag(input, "unique_name", false);

    if (is_wanted && name && !name[strspn(name, " \t\n\v\f\r")])
        input_reject(input, "name", "is only spaces; choose another, or leave it out");
    return is_wanted;
}

static struct sandbox_size read_size(struct input *outer)
{
    struct input input = input_within(outer, "resources", input_object(outer, "resources"));
    struct sandbox_size size;

    size.vcpus = input_integer(&input, "vcpu", 1, SANDBOX_MAX_VCPUS, 0);
    size.memory_mib =
        input_integer(&input, "memory_mib", SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB, 0);
    size.disk_mib = input_integer(&input, "disk_mib", DISK_MIN_MIB, DISK_MAX_MIB, 0);
    return size;
}

static json_t *read_secret_names(struct input *input)
{
    json_t *names = input_array(input, "secrets", 0, SECRET_COUNT_LIMIT), *name;
    size_t index;

    json_array_foreach (names, index, name) {
        if (!json_is_string(name) || !secret_is_name(json_string_value(name)))
            input_reject_shape(input, "secrets", "an array of the names of secrets");
    }
    return names;
}

static int64_t read_bounded_duration(struct input *input, const char *key, int64_t most_days)
{
    int64_t milliseconds = input_duration(input, key);

    if (milliseconds > most_days * DAY_MS)
        input_reject(input, key, "must be at most %lldd", (long long)most_days);
    return milliseconds;
}

static int64_t read_lifetime(struct input *input)
{
    return read_bounded_duration(input, "max_lifetime", IDLE_MAX_MS / DAY_MS);
}

int64_t native_read_room_wait(struct input *input)
{
    return read_bounded_duration(input, "wait_for_room", 1);
}

int native_parse_create(const json_t *body, json_t *made, struct sandbox_request *ret,
                        struct error *err)
{
    struct input input = input_of(body, err);
    struct sandbox_request request = {0};

    input_require(&input, "template");
    request.template = input_text(&input, "template", 0, SIZE_MAX);
    if (request.template && !is_template_reference(request.template))
        input_reject(
            &input, "template",
            "must be NAME, NAME:TAG or NAME@sha256:DIGEST, where a name or tag is up to %d "
            "letters, digits and ._- and a digest is 12 to 64 hex digits",
            TEMPLATE_PART_LIMIT);
    check_runtime(&input);
    request.name = read_name(&input, PLAIN_NAME_LIMIT);
    request.needs_unique_name = read_unique_name(&input, request.name);
    request.size = read_size(&input);
    request.env = input_env(&input, "env", false);
    request.metadata = input_metadata(&input);
    request.idle = keep(made, native_read_idle(&input));
    request.volumes = keep(made, read_mounts(&input));
    request.secrets = read_secret_names(&input);
    request.lifetime_ms = read_lifetime(&input);
    request.room_wait_ms = native_read_room_wait(&input);
    request.policy = input_object(&input, "network_policy");
    *ret = request;
    return compile_policy(&input, request.policy, made, &ret->rules, err);
}

static json_t *read_command(struct input *input, const char *key)
{
    json_t *given = json_object_get(input->object, key), *word;
    size_t index;

    if (json_is_string(given))
        return argv_of_text(json_string_value(given));
    json_array_foreach (input_array(input, key, 0, ARGUMENT_COUNT_LIMIT), index, word) {
        if (!json_is_string(word))
            input_reject_shape(input, key, "a string or an array of strings");
    }
    return json_is_array(given) ? json_incref(given) : NULL;
}

static json_t *number_if_set(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

int native_parse_job(const json_t *body, json_t *made, struct job *job, struct error *err)
{
    struct input input = input_of(body, err);
    struct sandbox_size size = read_size(&input);
    int64_t timeout_ms = input_duration(&input, "ready_timeout");

    if (timeout_ms > READY_TIMEOUT_LIMIT_MS)
        input_reject(&input, "ready_timeout", "must be at most %d s",
                     READY_TIMEOUT_LIMIT_MS / 1000);
    job->name = input_text(&input, "name", 1, SIZE_MAX);
    job->credentials = input_object(&input, "registry_credentials");
    job->allows_http = input_flag(&input, "insecure", false);
    job->pulls = input_flag(&input, "pull", false);
    job->wishes = keep(
        made, json_pack("{so* so* so* so* so* so*}", "start", read_command(&input, "start"),
                        "ready", read_command(&input, "ready"), "timeout_ms",
                        number_if_set(timeout_ms), "vcpus", number_if_set(size.vcpus), "memory_mib",
                        number_if_set(size.memory_mib), "disk_mib", number_if_set(size.disk_mib)));
    return input_result(&input);
}

int native_parse_build(const json_t *body, json_t *made, struct build_request *ret,
                       struct error *err)
{
    struct input input = input_of(body, err);
    json_t *arguments =
        input_map(&input, "build_args", (struct map_limits){256, 32 * KIB, 64 * KIB});
    json_t *rules = NULL, *value;
    const char *key;

    json_object_foreach (arguments, key, value) {
        if (!json_is_string(value))
            input_reject_shape(&input, "build_args", "an object of strings");
    }
    input_require(&input, "name");
    ret->arguments = arguments;
    ret->target = input_text(&input, "target", 1, PLAIN_NAME_LIMIT);
    ret->secrets = read_secret_names(&input);
    ret->skips_cache = input_flag(&input, "no_cache", false);

    int result = compile_policy(&input, input_object(&input, "network_policy"), made, &rules, err);
    ret->rules = rules;
    return result;
}

/* A member of the form {mode, policy}. True if it was given; the policy is NULL for the default. */
static bool read_setting(struct input *outer, const char *key, json_t **ret_policy)
{
    struct input input = input_within(outer, key, input_object(outer, key));
    const char *mode = input_text(&input, "mode", 0, SIZE_MAX);

    *ret_policy = NULL;
    if (text_equal(mode, "set")) {
        input_require(&input, "policy");
        *ret_policy = input_object(&input, "policy");
    } else if (input.object && !text_equal(mode, "inherit_template_default")) {
        input_reject_shape(&input, "mode", "set or inherit_template_default");
    }
    return input.object != NULL;
}

int native_parse_update(const json_t *body, json_t *made, struct update_request *ret,
                        struct error *err)
{
    struct input input = input_of(body, err);
    json_t *lifecycle;

    if (input_has(&input, "resources"))
        input_reject(&input, "resources", "are fixed when a sandbox is created; create another");
    ret->metadata = input_metadata(&input);
    if (read_setting(&input, "auto_lifecycle", &lifecycle))
        ret->idle = keep(made, lifecycle ? native_read_lifecycle(&input, lifecycle)
                                         : idle_from_timeout(0, false));
    ret->sets_policy = read_setting(&input, "network_policy", &ret->policy);
    return compile_policy(&input, ret->policy, made, &ret->rules, err);
}

int native_parse_fork(const json_t *body, json_t *made, struct fork_request *ret, struct error *err)
{
    struct input input = input_of(body, err);
    bool is_closed = input_flag(&input, "network_closed", false);

    ret->count = input_integer(&input, "count", 1, FORK_MAX_COUNT, 1);
    ret->name = read_name(&input, PLAIN_NAME_LIMIT - strlen("-100"));
    ret->needs_unique_name = read_unique_name(&input, ret->name);
    ret->env = input_env(&input, "env", false);
    ret->metadata = input_metadata(&input);
    ret->lifetime_ms = read_lifetime(&input);
    ret->room_wait_ms = native_read_room_wait(&input);
    ret->policy = input_object(&input, "network_policy");
    ret->sets_policy = is_closed || ret->policy;
    if (is_closed && ret->policy)
        input_reject(&input, "network_closed", "does not go with a network_policy");
    return compile_policy(&input, ret->policy, made, &ret->rules, err);
}

static json_t *read_argv(struct input *input)
{
    json_t *argv = input_array(input, "command", 1, ARGUMENT_COUNT_LIMIT), *argument;
    size_t index, total = 0;

    input_require(input, "command");
    json_array_foreach (argv, index, argument) {
        if (!json_is_string(argument))
            input_reject_shape(input, "command", "an array of strings");
        if (index == 0 && !json_string_length(argument))
            input_reject(input, "command", "must start with a program's name");
        total += json_string_length(argument);
    }
    if (total > ARGUMENT_BYTES_LIMIT)
        input_reject(input, "command", "must be at most %d bytes in all; put more in a file",
                     (int)ARGUMENT_BYTES_LIMIT);
    return argv;
}

static json_t *read_terminal(struct input *outer)
{
    struct input input = input_within(outer, "pty", input_object(outer, "pty"));
    int64_t cols = input_integer(&input, "cols", 0, TERMINAL_SIZE_LIMIT, 0);
    int64_t rows = input_integer(&input, "rows", 0, TERMINAL_SIZE_LIMIT, 0);

    if (!input.object)
        return NULL;
    return json_pack("{s:i, s:i}", "cols", cols ? (int)cols : 80, "rows", rows ? (int)rows : 24);
}

int native_parse_command(const json_t *body, json_t **ret_start, bool *ret_detach,
                         struct error *err)
{
    struct input input = input_of(body, err);
    json_t *argv = read_argv(&input);
    json_t *env = input_env(&input, "env", true);
    const char *cwd = input_text(&input, "cwd", 0, PATH_LIMIT);
    const char *user = input_text(&input, "user", 0, USER_LIMIT);
    int64_t timeout_ms = input_duration(&input, "timeout");
    bool has_stdin = input_flag(&input, "stdin", false);
    bool detach = input_flag(&input, "detach", false);
    auto_json json_t *pty = read_terminal(&input);

    if (input_result(&input) < 0)
        return error_pass(err);
    *ret_start =
        json_pack("{s:O, s:O*, s:s*, s:s*, s:o*, s:b, s:O*}", "argv", argv, "env", env, "cwd",
                  cwd && *cwd ? cwd : NULL, "user", user && *user ? user : NULL, "timeout_ms",
                  timeout_ms ? json_integer(timeout_ms) : NULL, "stdin", has_stdin, "pty", pty);
    *ret_detach = detach;
    return 0;
}
