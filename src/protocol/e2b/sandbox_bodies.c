#include "protocol/e2b/sandbox_bodies.h"

#include "protocol/api/fields_json.h"
#include "protocol/e2b/network_json.h"

#define LONGEST_TIMEOUT_S (IDLE_MAX_MS / 1000)
#define MASKED_HOST_LIMIT 256

#define TIMEOUT_FIELD(...)                                                                         \
    FIELD(timeout_s, __VA_ARGS__, .key = "timeout", .most = LONGEST_TIMEOUT_S)

SCHEMA(e2b_mount,
       FIELDS(FIELD(name, .least = 1, .most = VOLUME_MAX_NAME),
              FIELD(path, .least = 1, .most = PATH_LIMIT), REQUIRE("name"), REQUIRE("path")));

static void read_end_of_time(struct input *input, struct e2b_create_body *body)
{
    struct input resume = input_within(input, "autoResume", input_object(input, "autoResume"));

    body->auto_pause = input_flag(input, "autoPause", false);
    body->auto_pause_memory = input_flag(input, "autoPauseMemory", true);
    body->auto_resume = input_flag(&resume, "enabled", false);
    if (body->auto_pause && !body->auto_pause_memory && body->auto_resume)
        input_reject(input, "autoResume", "needs the memory that autoPauseMemory false drops");
}

static void read_mounts(struct input *outer, struct e2b_mount_list *mounts)
{
    const json_t *given = input_array(outer, "volumeMounts", 0, VOLUME_MAX_MOUNTS);

    for (size_t i = 0; i < json_array_size(given); i++) {
        struct input input = input_within(outer, "volumeMounts", json_array_get(given, i));

        input_read_fields(&input, e2b_mount_target(LIST_ADD(outer->arena, mounts, {0})));
    }
}

static int read_create(const json_t *in, struct arena *arena, void *ret, struct error *err)
{
    struct e2b_create_body *body = ret;
    struct input input = input_open(in, arena, err);
    struct input network = input_within(&input, "network", input_object(&input, "network"));

    body->template_id = arena_text(arena, input_text(&input, "templateID", 1, KIB));
    if (input_has(&input, "timeout"))
        body->timeout_s = some_integer(input_integer(&input, "timeout", 0, LONGEST_TIMEOUT_S, 0));
    body->is_public = input_flag(&network, "allowPublicTraffic", true);
    body->masked_host =
        arena_text(arena, input_text(&network, "maskRequestHost", 1, MASKED_HOST_LIMIT));
    read_end_of_time(&input, body);
    body->metadata = input_keep_opaque(&input, input_metadata(&input));
    input_require(&input, "templateID");
    body->env = input_keep_map(&input, input_env(&input, "envVars", false));
    body->size.vcpus = input_integer(&input, "cpuCount", 1, SANDBOX_MAX_VCPUS, 0);
    body->size.memory_mib =
        input_integer(&input, "memoryMB", SANDBOX_MIN_MEMORY_MIB, SANDBOX_MAX_MEMORY_MIB, 0);
    if (body->masked_host &&
        body->masked_host[strspn(body->masked_host, LETTERS_AND_DIGITS ".-_:[]${}")])
        input_reject(&network, "maskRequestHost", "must be a host name, which may hold ${PORT}");
    body->egress = input_e2b_egress(&input, &network);
    read_mounts(&input, &body->mounts);
    return input_result(&input);
}

CUSTOM_SCHEMA(e2b_create_body, .decode = read_create);

SCHEMA(e2b_connect_body,
       FIELDS(TIMEOUT_FIELD(.fallback = E2B_DEFAULT_TIMEOUT_S), FIELD(memory, .fallback = true),
              FIELD(auto_pause, OPTIONAL, .key = "autoPause")));

SCHEMA(e2b_timeout_body, FIELDS(TIMEOUT_FIELD(REQUIRED)));

SCHEMA(e2b_pause_body, FIELDS(FIELD(memory, .fallback = true)));

SCHEMA(e2b_fork_body, FIELDS(TIMEOUT_FIELD(.fallback = E2B_DEFAULT_TIMEOUT_S),
                             FIELD(count, .least = 1, .most = FORK_MAX_COUNT, .fallback = 1)));

SCHEMA(e2b_snapshot_body, FIELDS(FIELD(name, OPTIONAL, .least = 1, .most = SNAPSHOT_MAX_NAME)));
