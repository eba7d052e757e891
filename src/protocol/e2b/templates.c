#include "protocol/e2b/templates.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/lists_json.h"

#define TAG_LIMIT 64
#define COMMAND_LIMIT (64 * KIB)

SCHEMA(e2b_template_view,
       FIELDS(FIELD(template_id, .key = "templateID"), FIELD(build_id, .key = "buildID"),
              FIELD(vcpus, .key = "cpuCount"), FIELD(memory_mib, .key = "memoryMB"),
              FIELD(disk_mib, .key = "diskSizeMB"), FIELD(is_public, .key = "public"),
              FIELD(aliases), FIELD(names), TIME_FIELD(created_at_ms, "createdAt", 0),
              TIME_FIELD(updated_at_ms, "updatedAt", 0),
              FIELD(created_by, NULLABLE, .key = "createdBy"),
              FIELD(last_spawned_at, NULLABLE, .key = "lastSpawnedAt"),
              FIELD(spawn_count, .key = "spawnCount"), FIELD(build_count, .key = "buildCount"),
              FIELD(envd_version, .key = "envdVersion"),
              FIELD(build_status, .key = "buildStatus")));

BARE_LIST_SCHEMA(e2b_template_list, e2b_template_view);

SCHEMA(e2b_alias_view,
       FIELDS(FIELD(template_id, .key = "templateID"), FIELD(is_public, .key = "public")));

SCHEMA(e2b_tag_view, FIELDS(FIELD(tag), FIELD(build_id, .key = "buildID"),
                            TIME_FIELD(created_at_ms, "createdAt", 0)));

BARE_LIST_SCHEMA(e2b_tag_list, e2b_tag_view);

static void read_tags(struct input *input, const struct field *field, void *member)
{
    struct text_list *tags = member;
    struct error ignored;

    *tags = input_keep_list(input, input_array(input, "tags", 0, TAG_LIMIT));
    FOR_EACH (tag, *tags) {
        if (catalog_check_name("tag", *tag, &ignored) < 0)
            input_reject_shape(input, "tags", "an array of names of letters, digits and ._-");
    }
}

SCHEMA(e2b_add_tags_body,
       FIELDS(FIELD(target, .least = 1, .most = KIB), FIELD(tags, .read = read_tags),
              REQUIRE("target"), REQUIRE("tags")));

SCHEMA(e2b_tags_added, FIELDS(FIELD(build_id, .key = "buildID"), FIELD(tags)));

SCHEMA(e2b_delete_tags_body, FIELDS(FIELD(name, .least = 1, .most = KIB),
                                    FIELD(tags, .read = read_tags), REQUIRE("name")));

/* Older SDKs call the name an alias. */
static void read_name_or_alias(struct input *input, const struct field *field, void *member)
{
    const char *key = input_has(input, "name") ? "name" : "alias";

    *(const char **)member = arena_text(input->arena, input_text(input, key, 1, KIB));
}

SCHEMA(e2b_build_body,
       FIELDS(FIELD(name, OPTIONAL, .read = read_name_or_alias),
              FIELD(tags, OPTIONAL, .read = read_tags),
              FIELD(vcpus, OPTIONAL, .key = "cpuCount", .least = 1, .most = SANDBOX_MAX_VCPUS),
              FIELD(memory_mib, OPTIONAL, .key = "memoryMB", .least = SANDBOX_MIN_MEMORY_MIB,
                    .most = SANDBOX_MAX_MEMORY_MIB)));

SCHEMA(e2b_build_requested,
       FIELDS(FIELD(template_id, .key = "templateID"), FIELD(build_id, .key = "buildID"),
              FIELD(is_public, .key = "public"), FIELD(names), FIELD(tags), FIELD(aliases)));

SCHEMA(e2b_upload_offer, FIELDS(FIELD(is_present, .key = "present"), FIELD(url)));

static struct e2b_step read_step(struct input *input, const json_t *step)
{
    return (struct e2b_step){arena_text(input->arena, json_get_text(step, "type", "")),
                             input_keep_list(input, json_object_get(step, "args")),
                             arena_text(input->arena, json_get_text(step, "filesHash", "")),
                             json_get_flag(step, "force", false)};
}

static int read_recipe(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct e2b_recipe *recipe = ret;
    struct input input = input_open(in, arena, err);
    const json_t *registry = input_object(&input, "fromImageRegistry");
    const json_t *steps = json_object_get(in, "steps");

    recipe->ready_command = arena_text(arena, input_text(&input, "readyCmd", 0, COMMAND_LIMIT));
    recipe->start_command = arena_text(arena, input_text(&input, "startCmd", 0, COMMAND_LIMIT));
    if (registry && !text_equal(json_get_text(registry, "type", NULL), "registry"))
        input_reject(&input, "fromImageRegistry", "supports only a user name and a password");
    if (input_result(&input) < 0)
        return error_pass(err);

    recipe->from_image = arena_text(arena, json_get_text(in, "fromImage", NULL));
    recipe->from_template = arena_text(arena, json_get_text(in, "fromTemplate", NULL));
    recipe->force = json_get_flag(in, "force", false);
    for (size_t i = 0; i < json_array_size(steps); i++)
        LIST_ADD(arena, &recipe->steps, read_step(&input, json_array_get(steps, i)));
    if (!registry)
        return 0;

    struct registry_credential *credential = ARENA_NEW(arena, struct registry_credential);
    recipe->credential = credential;
    return message_from_json(registry, arena, registry_credential_target(credential), err);
}

CUSTOM_SCHEMA(e2b_recipe, .decode = read_recipe);

SCHEMA(e2b_build_failure, FIELDS(FIELD(message)));

SCHEMA(e2b_build_progress,
       FIELDS(FIELD(template_id, .key = "templateID"), FIELD(build_id, .key = "buildID"),
              FIELD(status), FIELD(logs), OBJECT(entries, build_line_list, .key = "logEntries"),
              POINTER(reason, e2b_build_failure, OPTIONAL)));
