/* JSON from clients: request bodies and WebSocket frames. Random bytes seldom name a field, so the
 * input is also tried as the value of each. */
#include "protocol/api/input_json.h"
#include "server/api/e2b/options.h"
#include "server/api/native/bodies.h"
#include "server/api/native/client_frame.h"
#include "server/api/native/near_misses.h"

static const char *const fields[] = {
    "template",     "runtime",        "name",    "env",         "metadata",
    "resources",    "network_policy", "command", "cwd",         "pty",
    "timeout",      "type",           "token",   "data_base64", "auto_lifecycle",
    "idle_timeout", "volume_mounts",  "count",   "network",
};

static void parse(const json_t *body)
{
    auto_client_frame struct client_frame frame = {0};
    auto_buffer struct buffer text = {0};
    auto_json json_t *start = NULL;
    struct sandbox_request create;
    struct error err;
    bool detach;

    auto_json json_t *made = json_array();
    struct http_target no_query = {0};
    (void)native_refuse_near_misses("POST", "/v1/sandboxes", NULL, &no_query, body, &err);
    (void)e2b_check_options(&(struct route){.handle = e2b_create}, &no_query, body, &err);
    (void)native_parse_create(body, made, &create, &err);
    (void)native_parse_update(body, made, &(struct update_request){0}, &err);
    (void)native_parse_fork(body, made, &(struct fork_request){0}, &err);
    if (native_parse_command(body, &start, &detach, &err) == 0 && !start)
        abort();
    json_append_to(&text, body);
    (void)client_frame_parse(buffer_bytes(&text), &frame, &err);
}

static void parse_in_each_field(json_t *value)
{
    for (size_t i = 0; value && i < COUNT_OF(fields); i++) {
        auto_json json_t *body =
            json_pack("{s:s, s:[s], s:s}", "template", "base", "command", "true", "type", "input");

        json_object_set(body, fields[i], value);
        parse(body);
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
        parse(body);
    parse_in_each_field(string);
    parse_in_each_field(value);
    return 0;
}
