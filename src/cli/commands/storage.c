/* berth volume and berth df. */
#include "cli/client/operations.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "lib/base/utf8.h"
#include "protocol/api/admin.h"
#include "protocol/api/volumes.h"

#define DEFAULT_VOLUME_MIB 10240

static const struct option_rule volume_options[] = {
    {"size", 0, "MIB", "its size (default: 10240); it takes only the room that is written"},
    {0},
};

static const struct option_rule df_options[] = {
    {"collect", 0, NULL, "first remove what nothing needs, as is done every 10 minutes"},
    {0},
};

/* The routes of volumes answer with the operation itself, and not with a handle. */
static int operate_on_volume(struct client *client, const struct request *request,
                             struct arena *arena, struct operation_view *ret, struct error *err)
{
    if (client_call(client, request, arena, operation_view_target(ret), err) < 0)
        return error_pass(err);
    return await_operation(client, &(struct operation_handle){ret->id, .operation = ret}, err);
}

static int create_volume(const struct arguments *arguments, struct error *err)
{
    struct volume_body body = {.name = arguments->operands[0], .size_mib = DEFAULT_VOLUME_MIB};
    struct request request = {"POST", "/v1/volumes", volume_body_message(&body)};
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct operation_view operation = {0};

    if (option_read_count(arguments, "size", " of MiB", &body.size_mib, err) < 0)
        return error_pass(err);
    if (!text_is_utf8(body.name))
        return error_say(err, EINVAL, "a volume's name must be UTF-8");
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        operate_on_volume(&client, &request, &arena, &operation, err) < 0)
        return error_pass(err);
    print_line(operation.target_id);
    return 0;
}

static int fetch_volumes(struct client *client, struct arena *arena, struct volume_view_list *into,
                         struct error *err)
{
    struct volume_view_page page = {0};

    do {
        auto_free char *after = page.next_after ? url_escaped(page.next_after) : NULL;

        if (client_get(client, arena, volume_view_page_target(&page), err,
                       "/v1/volumes?limit=1000%s%s", after ? "&after=" : "",
                       after ? after : "") < 0)
            return error_pass(err);
        FOR_EACH (volume, page.volumes)
            LIST_ADD(arena, into, *volume);
    } while (page.next_after);
    return 0;
}

static char *describe_use(const struct volume_view *volume)
{
    if (!volume->mounts.count)
        return text_copy(volume->state);
    if (text_equal(volume->mounts.items[0].permissions, mount_permissions(false)))
        return text_format("written by %s", short_id(volume->mounts.items[0].sandbox_id));
    return text_format("read by %zu", volume->mounts.count);
}

static int list_volumes(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct volume_view_list volumes = {0};
    struct opaque_list whole = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        fetch_volumes(&client, &arena, &volumes, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        FOR_EACH (volume, volumes)
            LIST_ADD(&arena, &whole, volume->whole);
        print_as_json(opaque_list_message(&whole));
        return 0;
    }
    table_row(&table, "ID", "NAME", "SIZE", "STATE", "CREATED");
    FOR_EACH (volume, volumes) {
        auto_free char *use = describe_use(volume);
        char size[SIZE_TEXT_SIZE], age[AGE_SIZE];

        table_row(&table, short_id(volume->id), or_dash(volume->name),
                  format_size(volume->size_mib * MIB, size), use,
                  format_age(volume->created_at_ms, age));
    }
    table_finish(&table);
    return 0;
}

static int remove_volume(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/volumes/%s", id);
    auto_arena struct arena arena = {0};

    return operate_on_volume(client, &(struct request){"DELETE", path}, &arena,
                             &(struct operation_view){0}, err);
}

static int remove_volumes(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, volume_find, remove_volume, err);
}

static void print_storage(const struct storage_view *storage)
{
    const struct filesystem_view *filesystem = &storage->filesystem;
    char first[SIZE_TEXT_SIZE], second[SIZE_TEXT_SIZE];
    struct table table = {0};

    table_row(&table, "KIND", "ID", "NAME", "SIZE", "UNSHARED");
    FOR_EACH (item, storage->items) {
        bool id_is_name = text_equal(item->kind, "template") || text_equal(item->kind, "kernel");

        table_row(&table, item->kind, id_is_name ? "-" : short_id(item->id),
                  id_is_name ? item->id : or_dash(item->name), format_size(item->bytes, first),
                  format_size(item->exclusive_bytes, second));
    }
    table_finish(&table);

    auto_free char *total =
        text_format("%s of %s free, on %s %s reflinks", format_size(filesystem->free_bytes, first),
                    format_size(filesystem->total_bytes, second), filesystem->type,
                    filesystem->reflinks ? "with" : "without");
    print_line("");
    print_line(total);
}

static int show_storage(const struct arguments *arguments, struct error *err)
{
    struct request collect = {"POST", "/v1/storage:collect", .time_limit_s = FOREVER};
    bool collects = option_given(arguments, "collect");
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct freed_view collected = {0};
    struct storage_view storage = {0};
    char size[SIZE_TEXT_SIZE];

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (collects &&
         client_call(&client, &collect, &arena, freed_view_target(&collected), err) < 0) ||
        client_get(&client, &arena, storage_view_target(&storage), err, "/v1/storage") < 0)
        return error_pass(err);
    if (collects)
        print_notice("freed %s", format_size(collected.freed_bytes, size));
    if (option_given(arguments, "json"))
        print_whole(storage.whole);
    else
        print_storage(&storage);
    return 0;
}

const struct command storage_commands[] = {
    {.name = "volume create",
     .synopsis = "NAME",
     .summary = "Make a disk that outlives sandboxes, and print its id",
     .details = "`berth create --volume NAME:/data` mounts it. It has one writer, or any number of "
                "readers.",
     .options = {volume_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = create_volume},
    {.name = "volume ls",
     .summary = "List the volumes",
     .options = {json_options},
     .run = list_volumes},
    {.name = "volume rm",
     .synopsis = "VOLUME...",
     .summary = "Delete volumes that no sandbox has",
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .run = remove_volumes},
    {.name = "df",
     .summary = "Show what takes the server's disk",
     .options = {df_options, json_options},
     .run = show_storage},
    {0},
};
