#include "cli/workspace/workspace.h"

#include "cli/client/references.h"
#include "cli/workspace/listing.h"
#include "cli/workspace/migration.h"
#include "protocol/reasons.h"

bool workspace_of(const struct sandbox_settings *settings, struct uuid *ret)
{
    auto_arena struct arena arena = {0};
    struct workspace_label label = {0};
    struct error ignored;

    if (settings->metadata.json)
        (void)workspace_label_decode(bytes_of_text(settings->metadata.json), &arena, &label,
                                     &ignored);
    if (ret)
        *ret = label.id;
    return *label.id.text;
}

/* A local server's port can change, so it is recorded as "" and not by its URL. */
static const char *server_name(const struct client *client)
{
    return client->home < 0 ? client->url : "";
}

static const char *project_name(void)
{
    const char *project = getenv("BERTH_PROJECT");

    return project ? project : "";
}

/* A list of sandboxes shows only one project's, which BERTH_PROJECT or the token chooses. Expiry
 * must not judge another project's workspace by it. */
static const char *describe_account(const struct client *client, struct arena *arena)
{
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(client->token), digest);
    return arena_format(arena, "%s/%.8s", project_name(), digest);
}

bool workspace_is_of_server(const struct workspace_record *record, const struct client *client)
{
    auto_arena struct arena arena = {0};

    return text_equal(record->server, server_name(client)) &&
           (!record->account || text_equal(record->account, describe_account(client, &arena)));
}

int workspace_read_record(int records, struct uuid id, struct arena *arena,
                          struct workspace_record *ret, struct error *err)
{
    auto_fd int dir = folder_open(records, id.text, err);

    if (dir < 0 || (!file_exists(dir, WORKSPACE_RECORD) && workspace_migrate(dir, id, err) < 0))
        return error_pass(err);
    return document_read(dir, WORKSPACE_RECORD, arena, workspace_record_target(ret), err);
}

static int attach(struct workspace *workspace, struct client *client, enum folder_use use,
                  struct error *err)
{
    auto_free char *path = url_unescaped(workspace->record.escaped_folder);

    workspace->client = client;
    if (strchr(workspace->sandbox.id, '/'))
        return error_say(err, EPROTO, "the server gave a malformed id");
    if (folder_attach(&workspace->folder, path, use, err) < 0 ||
        (workspace->dir = folder_make(workspace->folder.records, workspace->id.text, 0700, err)) <
            0)
        return error_pass(err);
    /* The folder's time says when the workspace was last used. */
    (void)futimens(workspace->dir, NULL);
    workspace->patterns = workspace->record.patterns;
    workspace->repositories = (struct repositories){&workspace->folder};
    workspace->selection = (struct selection){&workspace->repositories, &workspace->patterns};
    return 0;
}

int workspace_create(struct workspace *workspace, struct client *client, struct uuid id,
                     const char *sandbox_id, const struct arguments *arguments, struct error *err)
{
    const char *given = option_value(arguments, "workspace");
    auto_free char *path = realpath(given, NULL);
    struct arena *arena = &workspace->arena;

    if (!path)
        return error_set(err, errno, "find %s", given);
    workspace->id = id;
    workspace->sandbox.id = arena_text(arena, sandbox_id);
    workspace->user = option_value(arguments, "user");
    workspace->record = (struct workspace_record){arena_url_escaped(arena, path),
                                                  arena_text(arena, server_name(client)),
                                                  describe_account(client, arena)};
    if (attach(workspace, client, FOLDER_SHARED, err) < 0)
        return error_pass(err);
    return workspace_add_patterns(workspace, arguments, true, err);
}

int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
                   struct error *err)
{
    if (client_get(client, &workspace->arena, sandbox_view_target(&workspace->sandbox), err,
                   "/v1/sandboxes/%s", sandbox_id) < 0)
        return error_pass(err);
    if (!workspace_of(&workspace->sandbox.settings, &workspace->id))
        return error_refuse(err, EINVAL, REASON_NO_WORKSPACE,
                            "this sandbox was not made with --workspace; use `berth cp`");

    auto_fd int records = folder_open_records(err);
    int found = records < 0 ? records
                            : workspace_read_record(records, workspace->id, &workspace->arena,
                                                    &workspace->record, err);
    if (found == -ENOENT)
        return error_refuse(err, EINVAL, REASON_NO_RECORD,
                            "this BERTH_HOME has no record of what was copied in; work from where "
                            "the sandbox was made, or use `berth cp`");
    if (found < 0)
        return found;
    workspace->from_disk = !text_equal(workspace->sandbox.state, "running");
    return attach(workspace, client, FOLDER_EXCLUSIVE, err);
}

void workspace_close(struct workspace *workspace)
{
    if (workspace->has_read_guest) {
        auto_free char *path = text_format("sandboxes/%s.stamps", workspace->sandbox.id);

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
    arena_free(&workspace->arena);
    free(workspace->mark);
    free(workspace->branch);
}

int workspace_add_patterns(struct workspace *workspace, const struct arguments *arguments,
                           bool for_good, struct error *err)
{
    size_t before = workspace->patterns.count;

    if (patterns_add(arguments, &workspace->arena, &workspace->patterns, err) < 0)
        return error_pass(err);
    if (!for_good ||
        (before == workspace->patterns.count && file_exists(workspace->dir, WORKSPACE_RECORD)))
        return 0;
    workspace->record.patterns = workspace->patterns;
    return document_write(workspace->dir, WORKSPACE_RECORD,
                          workspace_record_message(&workspace->record), SURVIVES_POWER_CUT, err);
}

bool workspace_has_volume(const struct workspace *workspace)
{
    FOR_EACH (volume, workspace->sandbox.settings.volumes) {
        if (path_is_within(volume->mount, WORKSPACE_PATH))
            return true;
    }
    return false;
}

const char *workspace_sandbox_name(const struct workspace *workspace)
{
    return workspace->sandbox.name ? workspace->sandbox.name : short_id(workspace->sandbox.id);
}

int workspace_find_sandbox(struct client *client, char **ret_id, struct error *err)
{
    auto_free char *here = realpath(".", NULL);
    auto_arena struct arena arena = {0};
    auto_fd int records = folder_open_records(err);
    struct sandbox_view_list sandboxes = {0};
    const char *found = NULL;
    size_t count = 0;

    if (records < 0 || client_list(client, "/v1/sandboxes", "", &arena,
                                   sandbox_view_list_target(&sandboxes), err) < 0)
        return error_pass(err);
    FOR_EACH (sandbox, sandboxes) {
        struct workspace_record record = {0};
        struct uuid id;

        if (!here || !workspace_of(&sandbox->settings, &id) ||
            workspace_read_record(records, id, &arena, &record, err) < 0)
            continue;
        auto_free char *folder = url_unescaped(record.escaped_folder);
        if (*folder && path_is_within(here, folder)) {
            found = sandbox->id;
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
