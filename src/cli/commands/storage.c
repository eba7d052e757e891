/* Volumes, and df. */
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"

#define DEFAULT_VOLUME_MIB 10240

static const struct option_rule volume_options[] = {
    {"size", 0, "MIB", "its size (default: 10240); it takes only the room that is written"},
    {0},
};

static const struct option_rule df_options[] = {
    {"collect", 0, NULL, "first remove what nothing needs, as is done every 10 minutes"},
    {0},
};

/* These routes answer with the operation itself. */
static int operate_on_volume(struct client *client, const struct request *request, json_t **ret,
                             struct error *err)
{
    if (client_call(client, request, ret, err) < 0)
        return error_pass(err);
    auto_json json_t *handle =
        json_pack("{sO* sO}", "operation_id", json_object_get(*ret, "id"), "operation", *ret);
    return await_operation(client, handle, err);
}

static int create_volume(const struct arguments *arguments, struct error *err)
{
    const char *size = option_value(arguments, "size");
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *operation = NULL;
    int64_t size_mib = DEFAULT_VOLUME_MIB;

    if (size && !text_to_integer(size, 1, INT32_MAX, &size_mib))
        return error_say(err, EINVAL, "--size takes a whole number of MiB above 0, not '%s'", size);
    auto_json json_t *body =
        json_pack("{ss sI}", "name", arguments->operands[0], "size_mib", (json_int_t)size_mib);
    if (!body)
        return error_say(err, EINVAL, "a volume's name must be UTF-8");
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        operate_on_volume(&client, &(struct request){"POST", "/v1/volumes", body}, &operation,
                          err) < 0)
        return error_pass(err);
    print_line(json_get_text(operation, "target_id", ""));
    return 0;
}

static int fetch_volumes(struct client *client, json_t *into, struct error *err)
{
    auto_free char *after = NULL;

    do {
        auto_json json_t *page = NULL;
        if (client_get(client, &page, err, "/v1/volumes?limit=1000%s%s", after ? "&after=" : "",
                       after ? after : "") < 0)
            return error_pass(err);
        (void)json_array_extend(into, json_object_get(page, "volumes"));

        const char *next = json_get_text(page, "next_after", NULL);
        free(after);
        after = next ? url_escaped(next) : NULL;
    } while (after);
    return 0;
}

static void add_volume_row(struct table *table, const json_t *volume)
{
    const json_t *mounts = json_object_get(volume, "mounts"), *first = json_array_get(mounts, 0);
    auto_free char *use =
        text_equal(json_get_text(first, "permissions", NULL), "read_write")
            ? text_format("written by %s", short_id(json_get_text(first, "sandbox_id", "")))
            : text_format("read by %zu", json_array_size(mounts));
    char size[SIZE_TEXT_SIZE], age[AGE_SIZE];

    table_row(table, short_id(json_get_text(volume, "id", "-")), json_get_text(volume, "name", "-"),
              format_size(json_get_integer(volume, "size_mib", 0) * MIB, size),
              first ? use : json_get_text(volume, "state", "-"),
              format_age(json_get_text(volume, "created_at", NULL), age));
}

static int list_volumes(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *volumes = json_array();
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 || fetch_volumes(&client, volumes, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(volumes);
        return 0;
    }
    table_row(&table, "ID", "NAME", "SIZE", "STATE", "CREATED");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        add_volume_row(&table, json_array_get(volumes, i));
    table_finish(&table);
    return 0;
}

static int remove_volume(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/volumes/%s", id);
    auto_json json_t *operation = NULL;

    return operate_on_volume(client, &(struct request){"DELETE", path}, &operation, err);
}

static int remove_volumes(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, volume_find, remove_volume, err);
}

static void print_storage(const json_t *storage)
{
    const json_t *filesystem = json_object_get(storage, "filesystem"), *item;
    char first[SIZE_TEXT_SIZE], second[SIZE_TEXT_SIZE];
    struct table table = {0};
    size_t i;

    table_row(&table, "KIND", "ID", "NAME", "SIZE", "UNSHARED");
    json_array_foreach (json_object_get(storage, "items"), i, item) {
        const char *kind = json_get_text(item, "kind", "-"), *id = json_get_text(item, "id", "-");
        bool is_name = text_equal(kind, "template") || text_equal(kind, "kernel");

        table_row(&table, kind, is_name ? "-" : short_id(id),
                  is_name ? id : json_get_text(item, "name", "-"),
                  format_size(json_get_integer(item, "bytes", 0), first),
                  format_size(json_get_integer(item, "exclusive_bytes", 0), second));
    }
    table_finish(&table);

    auto_free char *total =
        text_format("%s of %s free, on %s %s reflinks",
                    format_size(json_get_integer(filesystem, "free_bytes", 0), first),
                    format_size(json_get_integer(filesystem, "total_bytes", 0), second),
                    json_get_text(filesystem, "type", ""),
                    json_get_flag(filesystem, "reflinks", false) ? "with" : "without");
    print_line("");
    print_line(total);
}

static int show_storage(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *collected = NULL;
    auto_json json_t *storage = NULL;
    char size[SIZE_TEXT_SIZE];

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (option_given(arguments, "collect") &&
         client_call(&client,
                     &(struct request){"POST", "/v1/storage:collect", .time_limit_s = FOREVER},
                     &collected, err) < 0) ||
        client_get(&client, &storage, err, "/v1/storage") < 0)
        return error_pass(err);
    if (collected)
        print_notice("freed %s", format_size(json_get_integer(collected, "freed_bytes", 0), size));
    if (option_given(arguments, "json"))
        print_json(storage);
    else
        print_storage(storage);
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
