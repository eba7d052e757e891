/* The bodies of the E2B dialect: the check of their options, their readers, and the Dockerfile that
 * a build's recipe becomes. */
#include "lib/dockerfile/dockerfile.h"
#include "protocol/codec/schema.h"
#include "protocol/e2b/envd_files.h"
#include "protocol/e2b/envd_processes.h"
#include "protocol/e2b/loose_body.h"
#include "protocol/e2b/sandbox_views.h"
#include "protocol/e2b/secrets.h"
#include "protocol/e2b/volumes.h"
#include "server/api/e2b/builds.h"
#include "server/api/e2b/options.h"
#include "server/api/e2b/recipe.h"
#include "server/api/e2b/sandboxes.h"

typedef const struct schema *schema_getter(void);

static schema_getter *const checked[] = {
    e2b_create_body_schema,   e2b_egress_schema,        e2b_connect_body_schema,
    e2b_timeout_body_schema,  e2b_pause_body_schema,    e2b_fork_body_schema,
    e2b_snapshot_body_schema, e2b_add_tags_body_schema, e2b_delete_tags_body_schema,
    e2b_build_body_schema,    e2b_secret_body_schema,   e2b_volume_body_schema,
    envd_start_body_schema,   envd_input_body_schema,   envd_resize_body_schema};

/* loose_body_read aborts if one of these can refuse a body. */
static schema_getter *const loose[] = {e2b_file_settings_schema, envd_path_body_schema,
                                       envd_move_body_schema,    envd_watcher_schema,
                                       envd_selector_schema,     envd_signal_body_schema};

static struct message blank(schema_getter *schema, struct arena *arena)
{
    return (struct message){schema(), arena_alloc(arena, schema()->size)};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_client_body struct client_body body = {0};
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer dockerfile = {0};
    struct http_target no_query = {0};
    struct e2b_recipe recipe = {0};
    struct error err;

    if (client_body_parse(bytes_of(data, size), &body, &err) < 0)
        return 0;
    (void)e2b_check_options(&(struct route){.handle = e2b_create}, &no_query, body, &err);
    (void)e2b_check_options(&(struct route){.handle = e2b_start_build}, &no_query, body, &err);
    for (size_t i = 0; i < COUNT_OF(checked); i++)
        (void)client_body_read(body, &arena, blank(checked[i], &arena), &err);
    for (size_t i = 0; i < COUNT_OF(loose); i++)
        loose_body_read(body, &arena, blank(loose[i], &arena));
    (void)e2b_metadata_of((struct opaque){arena_text_of_bytes(&arena, bytes_of(data, size))},
                          &arena);
    if (client_body_read(body, &arena, e2b_recipe_target(&recipe), &err) == 0 &&
        e2b_write_dockerfile(&recipe, &dockerfile, &err) == 0)
        (void)dockerfile_parse(buffer_bytes(&dockerfile), &arena, &(struct dockerfile){0}, &err);
    return 0;
}
