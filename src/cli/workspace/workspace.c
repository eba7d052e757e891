#include "cli/workspace/workspace.h"

#include "cli/client/sandboxes.h"
#include "cli/workspace/listing.h"
#include "protocol/reasons.h"

char *path_from_json(const json_t *object, const char *key)
{
    return url_unescaped(json_get_text(object, key, ""));
}

json_t *path_to_json(const char *path)
{
    auto_free char *escaped = url_escaped(path);

    return json_string(escaped);
}

const char *workspace_of(const json_t *sandbox)
{
    const char *id = json_get_text(json_object_get(sandbox, "metadata"), WORKSPACE_KEY, NULL);
    struct uuid parsed;

    return uuid_parse(id, &parsed) ? id : NULL;
}

/* A local server's port can change, so it goes by no name. */
static const char *server_name(const struct client *client)
{
    return client->home < 0 ? client->url : "";
}

static const char *project_name(void)
{
    const char *project = getenv("BERTH_PROJECT");

    return project ? project : "";
}

/* A list of sandboxes shows one project's, which the variable or the token chooses. */
static json_t *describe_account(const struct client *client)
{
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(client->token), digest);
    return json_sprintf("%s/%.8s", project_name(), digest);
}

bool workspace_is_of_server(const json_t *record, const struct client *client)
{
    auto_json json_t *account = describe_account(client);
    const json_t *recorded = json_object_get(record, "account");

    return text_equal(json_get_text(record, "server", NULL), server_name(client)) &&
           (!recorded || json_equal(recorded, account));
}

int workspace_read_record(int records, const char *id, json_t **ret, struct error *err)
{
    auto_fd int dir = folder_open(records, id, err);

    if (dir < 0 || (!file_exists(dir, WORKSPACE_RECORD) && workspace_migrate(dir, id, err) < 0))
        return error_pass(err);
    return json_read_file(dir, WORKSPACE_RECORD, WORKSPACE_FORMAT, ret, err);
}

static int attach(struct workspace *workspace, struct client *client, const char *id,
                  enum folder_use use, struct error *err)
{
    auto_free char *path = path_from_json(workspace->record, "folder");

    workspace->client = client;
    workspace->sandbox_id = json_get_text(workspace->sandbox, "id", "");
    text_set(workspace->id.text, sizeof(workspace->id.text), id);
    if (strchr(workspace->sandbox_id, '/'))
        return error_say(err, EPROTO, "the server gave a malformed id");
    if (folder_attach(&workspace->folder, path, use, err) < 0 ||
        (workspace->dir = folder_make(workspace->folder.records, id, 0700, err)) < 0)
        return error_pass(err);
    (void)futimens(workspace->dir, NULL);
    workspace->patterns = json_deep_copy(json_object_get(workspace->record, "patterns"));
    workspace->repositories = (struct repositories){&workspace->folder};
    workspace->selection = (struct selection){&workspace->repositories, workspace->patterns};
    return 0;
}

int workspace_create(struct workspace *workspace, struct client *client, const char *id,
                     const char *sandbox_id, const struct arguments *arguments, struct error *err)
{
    const char *given = option_value(arguments, "workspace");
    auto_free char *path = realpath(given, NULL);

    if (!path)
        return error_set(err, errno, "find %s", given);
    workspace->sandbox = json_pack("{ss}", "id", sandbox_id);
    workspace->user = option_value(arguments, "user");
    workspace->record =
        json_pack("{si so ss so* s[]}", "format", WORKSPACE_FORMAT, "folder", path_to_json(path),
                  "server", server_name(client), "account", describe_account(client), "patterns");
    if (attach(workspace, client, id, FOLDER_SHARED, err) < 0)
        return error_pass(err);
    return workspace_add_patterns(workspace, arguments, true, err);
}

int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
                   struct error *err)
{
    if (client_get(client, &workspace->sandbox, err, "/v1/sandboxes/%s", sandbox_id) < 0)
        return error_pass(err);

    const char *id = workspace_of(workspace->sandbox);
    if (!id)
        return error_refuse(err, EINVAL, REASON_NO_WORKSPACE,
                            "this sandbox was not made with --workspace; use `berth cp`");
    auto_fd int records = folder_open_records(err);
    int found = records < 0 ? records : workspace_read_record(records, id, &workspace->record, err);
    if (found == -ENOENT)
        return error_refuse(err, EINVAL, REASON_NO_RECORD,
                            "this BERTH_HOME has no record of what was copied in; work from where "
                            "the sandbox was made, or use `berth cp`");
    if (found < 0)
        return found;
    workspace->from_disk = !text_equal(json_get_text(workspace->sandbox, "state", ""), "running");
    return attach(workspace, client, id, FOLDER_EXCLUSIVE, err);
}

void workspace_close(struct workspace *workspace)
{
    if (workspace->has_read_guest) {
        auto_free char *path = text_format("sandboxes/%s.stamps", workspace->sandbox_id);

        (void)mkdirat(workspace->dir, "sandboxes", 0700);
        stamps_save(workspace->dir, path, &workspace->folder.table, true);
    }
    for (size_t i = 0; i < workspace->large.count; i++)
        objects_drop(workspace->folder.objects, &workspace->large.items[i]->guest.version);
    rows_free(&workspace->large);
    selection_free(&workspace->selection);
    repositories_free(&workspace->repositories);
    folder_close(&workspace->folder);
    close_fd(&workspace->dir);
    json_t *documents[] = {workspace->sandbox,   workspace->record,    workspace->patterns,
                           workspace->last_sync, workspace->unwritten, workspace->cut_push,
                           workspace->sent_tips};
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        json_decref(documents[i]);
    free(workspace->mark);
    free(workspace->branch);
}

int workspace_add_patterns(struct workspace *workspace, const struct arguments *arguments,
                           bool for_good, struct error *err)
{
    size_t before = json_array_size(workspace->patterns);

    if (patterns_add(arguments, workspace->patterns, err) < 0)
        return error_pass(err);
    if (!for_good || (before == json_array_size(workspace->patterns) &&
                      file_exists(workspace->dir, WORKSPACE_RECORD)))
        return 0;
    json_object_set(workspace->record, "patterns", workspace->patterns);
    return json_write_file(workspace->dir, WORKSPACE_RECORD, workspace->record, SURVIVES_POWER_CUT,
                           err);
}

bool workspace_has_volume(const struct workspace *workspace)
{
    const json_t *mounts = json_object_get(workspace->sandbox, "volume_mounts");

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        if (path_is_within(json_get_text(json_array_get(mounts, i), "mount", ""), WORKSPACE_PATH))
            return true;
    }
    return false;
}

const char *workspace_sandbox_name(const struct workspace *workspace)
{
    return json_get_text(workspace->sandbox, "name", short_id(workspace->sandbox_id));
}

int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err)
{
    auto_free char *here = realpath(".", NULL);
    auto_json json_t *sandboxes = NULL;
    auto_fd int records = folder_open_records(err);
    const char *found = NULL;
    size_t count = 0;

    if (records < 0 || client_list(client, "/v1/sandboxes", "", &sandboxes, err) < 0)
        return error_pass(err);
    for (size_t i = 0; here && i < json_array_size(sandboxes); i++) {
        const json_t *sandbox = json_array_get(sandboxes, i);
        auto_json json_t *record = NULL;

        if (!workspace_of(sandbox) ||
            workspace_read_record(records, workspace_of(sandbox), &record, err) < 0)
            continue;
        auto_free char *folder = path_from_json(record, "folder");
        if (*folder && path_is_within(here, folder)) {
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
