#include "cli/workspace.h"

#include "base/uuid.h"
#include "cli/inventory.h"
#include "cli/print.h"
#include "config/home.h"

#define RECORD_FORMAT 1
#define RECORD_LIMIT GIB
#define FIRST_RECORD "first"
/* A snapshot can bring a workspace back after its last sandbox has gone. */
#define UNUSED_KEPT_S (30 * 24 * 3600)
#define EXIT_CONFLICT 1

const char *workspace_of(const json_t *sandbox)
{
    const char *id = json_get_text(json_object_get(sandbox, "metadata"), WORKSPACE_KEY, NULL);
    struct uuid parsed;

    return uuid_parse(id, &parsed) ? id : NULL;
}

static int open_records(struct error *err)
{
    auto_fd int home = home_open(err);

    return home < 0 ? home : folder_make(home, "workspaces", 0700, err);
}

static int load_record(int records, const char *id, const char *name, json_t **ret,
                       struct error *err)
{
    auto_free char *path = text_format("%s/%s.json", id, name);
    auto_buffer struct buffer text = {0};
    auto_json json_t *record = NULL;

    if (file_read(records, path, RECORD_LIMIT, &text, err) < 0 ||
        json_parse(buffer_bytes(&text), &record, err) < 0)
        return error_pass(err);
    if (json_get_integer(record, "format", 0) > RECORD_FORMAT)
        return error_say(err, EPROTONOSUPPORT, "a newer berth made this workspace; upgrade berth");
    *ret = take_pointer(record);
    return 0;
}

static int save_record(int records, const char *id, const char *name, const json_t *record,
                       struct error *err)
{
    auto_free char *file = text_format("%s.json", name);
    auto_fd int folder = folder_make(records, id, 0700, err);

    return folder < 0 ? folder : json_write_file(folder, file, record, SURVIVES_POWER_CUT, err);
}

/* A local server's port can change, so it goes by no name. */
static const char *server_name(const struct client *client)
{
    return client->home < 0 ? client->url : "";
}

static bool is_in_use(const json_t *sandboxes, const char *id)
{
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        if (text_equal(workspace_of(json_array_get(sandboxes, i)), id))
            return true;
    }
    return false;
}

static void forget_unused(struct client *client, int records)
{
    auto_dir DIR *listing = folder_list(records, ".");
    auto_json json_t *sandboxes = NULL;
    struct stat status;
    struct error ignored;

    for (const char *id; (id = folder_next(listing));) {
        auto_json json_t *record = NULL;

        if (fstatat(records, id, &status, 0) < 0 ||
            status.st_mtime > clock_wall_ms() / 1000 - UNUSED_KEPT_S ||
            load_record(records, id, FIRST_RECORD, &record, &ignored) < 0 ||
            !text_equal(json_get_text(record, "server", NULL), server_name(client)))
            continue;
        if (!sandboxes && client_list(client, "/v1/sandboxes", "", &sandboxes, &ignored) < 0)
            return;
        if (!is_in_use(sandboxes, id))
            (void)tree_remove(records, id, &ignored);
    }
}

int workspace_send(struct client *client, const char *id, const char *folder,
                   const struct guest_path *destination, struct error *err)
{
    auto_free char *real = realpath(folder, NULL);
    auto_json json_t *inventory = NULL;

    if (!real)
        return error_set(err, errno, "find %s", folder);
    auto_fd int top = folder_open(AT_FDCWD, real, err);
    auto_fd int records = top < 0 ? top : open_records(err);
    if (records < 0 || inventory_take(top, false, &inventory, err) < 0)
        return error_pass(err);

    auto_free char *escaped = url_escaped(real);
    auto_free char *content = text_format("%s/.", real);
    auto_json json_t *record =
        json_pack("{si ss ss sO}", "format", RECORD_FORMAT, "folder", escaped, "server",
                  server_name(client), "inventory", inventory);
    forget_unused(client, records);
    if (save_record(records, id, FIRST_RECORD, record, err) < 0)
        return error_pass(err);
    return transfer_upload(client, content, destination, err);
}

static bool holds(const json_t *record, const char *path)
{
    auto_free char *folder = inventory_path(json_get_text(record, "folder", ""));

    return *folder && text_starts_with(path, folder) &&
           (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err)
{
    auto_free char *here = realpath(".", NULL);
    auto_json json_t *sandboxes = NULL;
    auto_fd int records = open_records(err);
    const char *found = NULL;
    size_t count = 0;

    if (records < 0 || client_list(client, "/v1/sandboxes", "", &sandboxes, err) < 0)
        return error_pass(err);
    for (size_t i = 0; here && i < json_array_size(sandboxes); i++) {
        const json_t *sandbox = json_array_get(sandboxes, i);
        auto_json json_t *record = NULL;

        if (workspace_of(sandbox) &&
            load_record(records, workspace_of(sandbox), FIRST_RECORD, &record, err) == 0 &&
            holds(record, here)) {
            found = json_get_text(sandbox, "id", "");
            count++;
        }
    }
    if (count != 1)
        return error_say(
            err, EINVAL,
            "%zu sandboxes were made from this folder with --workspace; name one from `berth ls`",
            count);
    *ret_id = url_escaped(found);
    return 0;
}

static int load_base(int records, const json_t *sandbox, const char *sandbox_id, json_t **ret,
                     struct error *err)
{
    const char *id = workspace_of(sandbox);

    if (!id)
        return error_say(err, EINVAL, "this sandbox was not made with --workspace; use `berth cp`");
    int result = load_record(records, id, sandbox_id, ret, err);
    if (result == -ENOENT)
        result = load_record(records, id, FIRST_RECORD, ret, err);
    if (result == -ENOENT)
        return error_say(err, ENOENT,
                         "this BERTH_HOME has no record of what was copied in; pull from where "
                         "the sandbox was made, or use `berth cp`");
    return result;
}

/* Returns the number of conflicts. */
static size_t show(const json_t *plan)
{
    size_t conflicts = 0;

    for (size_t i = 0; i < json_array_size(plan); i++) {
        const json_t *step = json_array_get(plan, i);
        bool is_conflict = json_get_flag(step, "conflicts", false);
        auto_free char *path = inventory_path(json_get_text(step, "path", ""));

        print_change(is_conflict ? "conflict" : json_get_text(step, "change", ""), path);
        conflicts += is_conflict;
    }
    return conflicts;
}

/* Gives a descriptor of the copy. */
static int fetch(struct client *client, const char *sandbox, const char *scratch, struct error *err)
{
    auto_free char *copy = text_format("%s" WORKSPACE_PATH, scratch);

    if (transfer_download(client, &(struct guest_path){sandbox, WORKSPACE_PATH}, scratch, err) < 0)
        return error_pass(err);
    int fd = open(copy, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? error_say(err, ENOTDIR, WORKSPACE_PATH " is no longer a folder in the sandbox")
                  : fd;
}

int workspace_pull(struct client *client, const json_t *sandbox, struct pull_options options,
                   struct error *err)
{
    auto_free char *sandbox_id = url_escaped(json_get_text(sandbox, "id", ""));
    auto_json json_t *record = NULL;
    auto_json json_t *theirs = NULL;
    auto_json json_t *local = NULL;
    auto_scratch char *scratch = NULL;
    auto_fd int records = open_records(err);

    if (records < 0 || load_base(records, sandbox, sandbox_id, &record, err) < 0 ||
        scratch_make(&scratch, err) < 0)
        return error_pass(err);
    auto_free char *folder = inventory_path(json_get_text(record, "folder", ""));
    auto_fd int to = folder_open(AT_FDCWD, folder, err);
    auto_fd int from = to < 0 ? to : fetch(client, sandbox_id, scratch, err);
    if (from < 0 || inventory_take(from, true, &theirs, err) < 0 ||
        inventory_take(to, false, &local, err) < 0)
        return error_pass(err);

    auto_json json_t *plan = inventory_plan(json_object_get(record, "inventory"), theirs, local);
    size_t conflicts = show(plan);
    if (conflicts && !options.keeps_local) {
        print_notice(
            "nothing was applied: %zu of these changed in %s too; undo that, or use --keep-local",
            conflicts, folder);
        return EXIT_CONFLICT;
    }
    if (options.only_shows)
        return 0;
    json_object_set(record, "inventory", theirs);
    if (inventory_apply(plan, theirs, from, to, err) < 0)
        return error_wrap(err, "only a part was applied, and another pull goes on from there");
    if (save_record(records, workspace_of(sandbox), sandbox_id, record, err) < 0)
        return error_pass(err);
    print_notice("changes applied to %s: %zu", folder, json_array_size(plan) - conflicts);
    return 0;
}
