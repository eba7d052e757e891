/* JSON from clients: request bodies and WebSocket frames. Random bytes seldom name a field, so the
 * input is also tried as the value of each. */
#include "protocol/api/admin.h"
#include "protocol/api/files.h"
#include "protocol/api/frames.h"
#include "protocol/api/input_json.h"
#include "protocol/api/near_misses.h"
#include "protocol/api/ports.h"
#include "protocol/api/projects.h"
#include "protocol/api/sandboxes.h"
#include "protocol/api/secrets.h"
#include "protocol/api/snapshots.h"
#include "protocol/api/templates.h"
#include "protocol/api/volumes.h"
#include "server/api/native/openapi.h"

static const char *const fields[] = {
    "template",      "runtime",     "name",           "env",
    "metadata",      "resources",   "network_policy", "command",
    "cwd",           "pty",         "timeout",        "type",
    "token",         "data_base64", "auto_lifecycle", "idle_timeout",
    "volume_mounts", "count",       "entries",        "layers",
    "start",         "secrets",     "quotas",         "registry_credentials",
};

static const struct schema *(*const schemas[])(void) = {
    create_body_schema,      fork_body_schema,         update_body_schema,     wake_body_schema,
    timeout_body_schema,     allow_body_schema,        checkpoint_body_schema, schedule_body_schema,
    rollback_body_schema,    volume_body_schema,       command_body_schema,    signal_body_schema,
    client_frame_schema,     path_body_schema,         list_body_schema,       read_body_schema,
    mkdir_body_schema,       remove_body_schema,       rename_body_schema,     write_body_schema,
    write_batch_body_schema, port_session_body_schema, exposure_body_schema,   project_body_schema,
    token_body_schema,       shutdown_body_schema,     check_body_schema,      secret_body_schema,
    reference_body_schema,   import_body_schema,       build_options_schema,   tag_body_schema,
};

/* With a field's name, only the bodies that have this field are read. */
static void parse(json_t *tree, const char *field)
{
    static struct openapi openapi;
    struct named_parts parts = {.body = {tree}};
    struct error err;

    if (!openapi.tree)
        openapi = openapi_parse(openapi_document);
    (void)refuse_near_misses(openapi, "POST", "/v1/sandboxes", &parts, &err);
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        if (field && !schema_find_field(schemas[i](), field))
            continue;

        auto_arena struct arena arena = {0};
        struct message body = {schemas[i](), arena_alloc(&arena, schemas[i]()->size)};

        if (client_body_read(parts.body, &arena, body, &err) < 0)
            continue;
        (void)message_size(body);
        if (schemas[i] == command_body_schema &&
            !((struct command_body *)body.value)->spec.argv.count)
            abort();
    }
}

static void parse_in_each_field(json_t *value)
{
    for (size_t i = 0; value && i < COUNT_OF(fields); i++) {
        auto_json json_t *body =
            json_pack("{s:s, s:[s], s:s}", "template", "base", "command", "true", "type", "input");

        json_object_set(body, fields[i], value);
        parse(body, fields[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_json json_t *string = json_string(text);
    auto_json json_t *value = json_loads(text, JSON_DECODE_ANY, NULL);
    auto_json json_t *body = NULL;
    struct error err;

    if (input_parse(bytes_of(data, size), &body, &err) == 0)
        parse(body, NULL);
    parse_in_each_field(string);
    parse_in_each_field(value);
    return 0;
}
