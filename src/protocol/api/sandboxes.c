#include "protocol/api/sandboxes.h"

#include "protocol/api/fields_json.h"
#include "protocol/api/lifecycle_json.h"
#include "protocol/api/volumes.h"

#define TEMPLATE_PART_LIMIT 255
#define TEMPLATE_CHARACTERS LETTERS_AND_DIGITS "._-"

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

static void check_template(struct input *input, const struct field *field, void *body)
{
    const char *template = ((const struct create_body *)body)->template;

    if (template && !is_template_reference(template))
        input_reject(
            input, "template",
            "must be NAME, NAME:TAG or NAME@sha256:DIGEST, where a name or tag is up to %d "
            "letters, digits and ._- and a digest is 12 to 64 hex digits",
            TEMPLATE_PART_LIMIT);
}

static void check_runtime(struct input *input, const struct field *field, void *body)
{
    const char *runtime = ((const struct create_body *)body)->runtime;

    if (!runtime || text_equal(runtime, "fc") || text_equal(runtime, "firecracker"))
        return;
    if (text_equal(runtime, "ch") || text_equal(runtime, "cloud-hypervisor") ||
        text_equal(runtime, "gv") || text_equal(runtime, "gvisor"))
        input_reject(input, "runtime",
                     "%s is not supported; leave it out or send \"fc\" for this host's best VMM",
                     runtime);
    input_reject_shape(input, "runtime", "\"fc\" or \"firecracker\": this host's best VMM");
}

/* A client that asks for a unique name wants one by which a person can find the sandbox. */
static void read_unique_name(struct input *input, const struct field *field, void *member)
{
    bool *is_wanted = member;
    const char *name = json_get_text(input->object, "name", "");

    *is_wanted = input_flag(input, field_key(field), false);
    if (*is_wanted && *name && !name[strspn(name, " \t\n\v\f\r")])
        input_reject(input, "name", "is only spaces; choose another, or leave it out");
}

static json_t *encode_mount(const void *value)
{
    const struct volume_mount *mount = value;

    return json_pack("{ss so ss}", "volume_id", mount->volume.text, "mount",
                     json_from_bytes(bytes_of_text(mount->mount)), "permissions",
                     mount_permissions(mount->read_only));
}

static int decode_mount(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct volume_mount *mount = ret;

    (void)uuid_parse(json_get_text(in, "volume_id", NULL), &mount->volume);
    mount->mount = arena_text(arena, json_get_text(in, "mount", ""));
    mount->read_only = text_equal(json_get_text(in, "permissions", NULL), "read_only");
    return 0;
}

static const struct schema *mount_schema(void)
{
    static const struct schema schema = {KIND_CUSTOM, sizeof(struct volume_mount),
                                         .encode = encode_mount, .decode = decode_mount};

    return &schema;
}

/* A struct volume_mount_list, with the API's names for the members of each mount. */
#define MOUNTS(member, ...)                                                                        \
    FIELD_OF(member, SHAPE_LIST, mount_schema, NULL, __VA_ARGS__, .key = "volume_mounts")

static struct volume_mount read_mount(struct input *input)
{
    const char *access = input_text(input, "permissions", 0, SIZE_MAX);
    struct volume_mount mount = {.read_only = text_equal(access, "read_only")};

    input_require(input, "volume_id");
    input_require(input, "mount");
    if (!uuid_parse(input_text(input, "volume_id", 0, SIZE_MAX), &mount.volume))
        input_reject(input, "volume_id", "must be a UUID");
    if (access && !mount.read_only && !text_equal(access, "read_write"))
        input_reject_shape(input, "permissions", "read_write or read_only");
    mount.mount = arena_text(input->arena, input_text(input, "mount", 1, PATH_LIMIT));
    return mount;
}

static void read_mounts(struct input *input, const struct field *field, void *member)
{
    const json_t *given = input_array(input, field_key(field), 0, 2 * VOLUME_MAX_MOUNTS);
    struct volume_mount_list *mounts = member;

    for (size_t i = 0; i < json_array_size(given); i++) {
        struct input mount = input_within(input, field_key(field), json_array_get(given, i));

        LIST_ADD(input->arena, mounts, read_mount(&mount));
    }
}

static void derive_idle_policy(struct input *input, const struct field *field, void *value)
{
    struct create_body *body = value;
    struct idle_policy *idle = &body->settings.idle;
    const char *action = body->idle_action;
    bool has_timeout = idle->timeout_ms || action;

    if (action && !text_equal(action, "suspend") && !text_equal(action, "delete"))
        input_reject_shape(input, "idle_action", "suspend or delete");
    if (idle->auto_lifecycle.json && has_timeout)
        input_reject(input, "auto_lifecycle", "does not go with idle_timeout or idle_action");
    if (idle->auto_lifecycle.json)
        *idle = lifecycle_read(input, input_object(input, "auto_lifecycle"));
    else if (has_timeout)
        *idle =
            idle_policy_of_timeout(input->arena, idle->timeout_ms, text_equal(action, "delete"));
}

/* clang-format off */
SCHEMA(create_body, FIELDS(
    FIELD(template, REQUIRED),
    RULE(check_template),
    FIELD(runtime, OPTIONAL),
    RULE(check_runtime),
    FIELD(name, OMIT_EMPTY, .most = PLAIN_NAME_LIMIT),
    FIELD(unique_name, OPTIONAL, .read = read_unique_name),
    OBJECT(resources, resources_body, OPTIONAL),
    FIELD(env, OPTIONAL, .read = read_env),
    FIELD(settings.metadata, OPTIONAL, .key = "metadata", .read = read_metadata),
    FIELD(settings.idle.auto_lifecycle, OPTIONAL, .key = "auto_lifecycle"),
    DURATION(settings.idle.timeout_ms, "idle_timeout", OPTIONAL),
    FIELD(idle_action, OPTIONAL),
    RULE(derive_idle_policy),
    MOUNTS(settings.volumes, OPTIONAL, .read = read_mounts),
    FIELD(settings.secrets, OPTIONAL, .key = "secrets", .read = read_secret_names),
    DURATION(settings.lifetime_ms, "max_lifetime", OPTIONAL, .most = IDLE_MAX_MS),
    DURATION(wait_for_room_ms, "wait_for_room", OPTIONAL, .most = DAY_MS),
    FIELD(settings.policy, OPTIONAL, .key = "network_policy")));
/* clang-format on */

static void check_fork_network(struct input *input, const struct field *field, void *value)
{
    const struct fork_body *body = value;

    if (body->network_closed && body->settings.policy.json)
        input_reject(input, "network_closed", "does not go with a network_policy");
}

/* clang-format off */
SCHEMA(fork_body, FIELDS(
    FIELD(network_closed, OPTIONAL),
    FIELD(count, OPTIONAL, .least = 1, .most = FORK_MAX_COUNT),
    /* The children's names get a number. */
    FIELD(name, OMIT_EMPTY, .most = PLAIN_NAME_LIMIT - (sizeof("-100") - 1)),
    FIELD(unique_name, OPTIONAL, .read = read_unique_name),
    FIELD(env, OPTIONAL, .read = read_env),
    FIELD(settings.metadata, OPTIONAL, .key = "metadata", .read = read_metadata),
    DURATION(settings.lifetime_ms, "max_lifetime", OPTIONAL, .most = IDLE_MAX_MS),
    DURATION(wait_for_room_ms, "wait_for_room", OPTIONAL, .most = DAY_MS),
    FIELD(settings.policy, OPTIONAL, .key = "network_policy"),
    RULE(check_fork_network)));
/* clang-format on */

/* A policy must be valid even if the mode leaves it unused. */
static void read_new_policy(struct input *input, const struct field *field, void *member)
{
    const char *mode = json_get_text(input->object, "mode", NULL);

    if (text_equal(mode, "set"))
        input_require(input, "policy");
    else if (input->object && !text_equal(mode, INHERIT_MODE))
        input_reject_shape(input, "mode", "set or " INHERIT_MODE);
    input_read_plain(input, field, member);
}

SCHEMA(setting_change,
       FIELDS(FIELD(mode, OPTIONAL), FIELD(policy, OPTIONAL, .read = read_new_policy)));

static void refuse_resources(struct input *input, const struct field *field, void *body)
{
    if (input_has(input, "resources"))
        input_reject(input, "resources", "are fixed when a sandbox is created; create another");
}

static void derive_new_idle_policy(struct input *input, const struct field *field, void *value)
{
    struct update_body *body = value;

    if (body->auto_lifecycle.policy.json)
        body->settings.idle =
            lifecycle_read(input, json_object_get(input_object(input, "auto_lifecycle"), "policy"));
    if (text_equal(body->auto_lifecycle.mode, INHERIT_MODE))
        body->settings.idle = idle_policy_of_timeout(input->arena, 0, false);
}

/* clang-format off */
SCHEMA(update_body, FIELDS(
    RULE(refuse_resources),
    FIELD(settings.metadata, OPTIONAL, .key = "metadata", .read = read_metadata),
    OBJECT(auto_lifecycle, setting_change, OPTIONAL),
    RULE(derive_new_idle_policy),
    OBJECT(network_policy, setting_change, OPTIONAL)));
/* clang-format on */

SCHEMA(wake_body, FIELDS(FIELD(cold, OPTIONAL),
                         DURATION(wait_for_room_ms, "wait_for_room", OPTIONAL, .most = DAY_MS)));
SCHEMA(timeout_body, FIELDS(DURATION(timeout_ms, "timeout", REQUIRED)));
SCHEMA(allow_body, FIELDS(FIELD(destination, REQUIRED, .least = 1, .most = PATH_LIMIT)));

SCHEMA(condition_view, FIELDS(FIELD(condition_type), FIELD(status), FIELD(reason), FIELD(message)));
SCHEMA(schedule_view, FIELDS(SECONDS(interval_ms, "interval"), FIELD(keep)));

/* clang-format off */
SCHEMA(sandbox_view, FIELDS(
    FIELD(id),
    FIELD(name, NULL_IF_EMPTY),
    FIELD(state),
    FIELD(state_reason, NULL_IF_EMPTY),
    FIELD(state_message, NULL_IF_EMPTY),
    FIELD(failure_code, NULLABLE),
    LIST(conditions, condition_view),
    FIELD(template, NULL_IF_EMPTY),
    FIELD(template_digest, NULL_IF_EMPTY),
    FIELD(runtime, NULL_IF_EMPTY),
    FIELD(accel, NULL_IF_EMPTY),
    OBJECT(resources, resources_view),
    OBJECT(effective_resources, resources_view),
    FIELD(settings.metadata, .key = "metadata"),
    TIME(expires_at),
    SECONDS(settings.idle.timeout_ms, "idle_timeout"),
    FIELD(idle_action, NULLABLE),
    FIELD(settings.idle.auto_lifecycle, .key = "auto_lifecycle"),
    FIELD(node_id, NULL_IF_EMPTY),
    FIELD(stored_in),
    TIME(last_stored_at),
    SECONDS(settings.lifetime_ms, "max_lifetime"),
    TIME(ends_at),
    MOUNTS(settings.volumes, 0),
    FIELD(settings.secrets, .key = "secrets"),
    FIELD(origin_snapshot_id, NULLABLE),
    FIELD(origin_sandbox_id, NULLABLE),
    OBJECT(snapshot_schedule, schedule_view, NULLABLE),
    TIME(created_at),
    TIME(updated_at),
    WHOLE(whole)));
/* clang-format on */
PAGE_SCHEMA(sandbox_view);

SCHEMA(timeout_view,
       FIELDS(FIELD(sandbox_id), SECONDS(idle_timeout_ms, "idle_timeout"), TIME(expires_at)));
