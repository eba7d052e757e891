#include "cli/client/references.h"

#include "cli/terminal/arguments.h"
#include "cli/terminal/print.h"
#include "protocol/api/ids.h"
#include "protocol/api/sandboxes.h"
#include "protocol/api/snapshots.h"
#include "protocol/api/volumes.h"

/* Appends the ids of what a list's route answers. */
typedef int id_lister(struct client *client, const char *path, struct arena *arena,
                      struct text_list *into, struct error *err);

static int list_sandbox_ids(struct client *client, const char *path, struct arena *arena,
                            struct text_list *into, struct error *err)
{
    struct sandbox_view_page page = {0};
    int result = client_get(client, arena, sandbox_view_page_target(&page), err, "%s", path);

    FOR_EACH (sandbox, page.data)
        text_list_add(arena, into, sandbox->id);
    return result;
}

static int list_snapshot_ids(struct client *client, const char *path, struct arena *arena,
                             struct text_list *into, struct error *err)
{
    struct snapshot_view_page page = {0};
    int result = client_get(client, arena, snapshot_view_page_target(&page), err, "%s", path);

    FOR_EACH (snapshot, page.data)
        text_list_add(arena, into, snapshot->id);
    return result;
}

static int list_volume_ids(struct client *client, const char *path, struct arena *arena,
                           struct text_list *into, struct error *err)
{
    struct volume_view_page page = {0};
    int result = client_get(client, arena, volume_view_page_target(&page), err, "%s", path);

    FOR_EACH (volume, page.volumes)
        text_list_add(arena, into, volume->id);
    return result;
}

struct kind {
    const char *name;
    const char *prefix;
    const char *path;
    id_lister *list_ids;
    const char *list_command;
};

static const struct kind sandboxes = {"sandbox", SANDBOX_PREFIX, "/v1/sandboxes", list_sandbox_ids,
                                      "berth ls"};
static const struct kind snapshots = {"snapshot", SNAPSHOT_PREFIX, "/v1/snapshots",
                                      list_snapshot_ids, "berth snapshot ls"};
static const struct kind volumes = {"volume", "", "/v1/volumes", list_volume_ids,
                                    "berth volume ls"};

const char *short_id(const char *id)
{
    return id + strlen(id) - min_size(strlen(id), SHORT_ID_LENGTH);
}

const char *collection_of(const char *id)
{
    return text_starts_with(id, snapshots.prefix) ? snapshots.path : sandboxes.path;
}

static int find(struct client *client, const struct kind *kind, const char *reference,
                char **ret_id, struct error *err)
{
    auto_free char *escaped = url_escaped(reference);
    auto_free char *path = text_format("%s?ref=%s", kind->path, escaped);
    auto_arena struct arena arena = {0};
    struct text_list matches = {0};
    struct uuid uuid;

    /* A whole id needs no lookup. E2B's clients show a sandbox's without prefix and hyphens. */
    if ((text_starts_with(reference, kind->prefix) &&
         uuid_parse(reference + strlen(kind->prefix), &uuid)) ||
        (kind == &sandboxes && uuid_parse_plain(reference, &uuid))) {
        *ret_id = text_format("%s%s", kind->prefix, uuid.text);
        return 0;
    }
    if (*reference && kind->list_ids(client, path, &arena, &matches, err) < 0)
        return error_pass(err);
    if (matches.count == 0)
        return error_say(err, ENOENT, "no %s is called '%s'; `%s` lists them", kind->name,
                         reference, kind->list_command);
    if (matches.count > 1)
        return error_say(err, EINVAL, "'%s' fits %zu %s; use an id from `%s`", reference,
                         matches.count, strrchr(kind->path, '/') + 1, kind->list_command);
    *ret_id = url_escaped(matches.items[0]);
    return 0;
}

int sandbox_find(struct client *client, const char *reference, char **ret_id, struct error *err)
{
    return find(client, &sandboxes, reference, ret_id, err);
}

int volume_find(struct client *client, const char *reference, char **ret_id, struct error *err)
{
    return find(client, &volumes, reference, ret_id, err);
}

int snapshot_find(struct client *client, const char *reference, char **ret_id, struct error *err)
{
    const char *mark = strchr(reference, '@');
    int result = find(client, &snapshots, reference, ret_id, err);
    auto_free char *sandbox = NULL;

    if (result != -ENOENT || !mark)
        return result;
    auto_free char *owner = bytes_to_text(bytes_of(reference, mark - reference));
    if (sandbox_find(client, owner, &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("%s/%s/snapshots", sandboxes.path, sandbox);
    struct kind own = snapshots;
    own.path = path;
    return find(client, &own, mark + 1, ret_id, err);
}

int source_find(struct client *client, const char *reference, char **ret_id, struct error *err)
{
    auto_free char *sandbox = NULL;
    auto_free char *snapshot = NULL;

    if ((sandbox_find(client, reference, &sandbox, err) < 0 && err->code != ENOENT) ||
        (!text_equal(sandbox, reference) && snapshot_find(client, reference, &snapshot, err) < 0 &&
         err->code != ENOENT))
        return error_pass(err);
    if (sandbox && snapshot)
        return error_say(err, EINVAL,
                         "'%s' fits a sandbox and a snapshot; use an id from `berth tree`",
                         reference);
    if (!sandbox && !snapshot)
        return error_say(err, ENOENT,
                         "no sandbox or snapshot is called '%s'; `berth tree` shows them",
                         reference);
    *ret_id = text_copy(sandbox ? sandbox : snapshot);
    return 0;
}

int remove_all(const char *const *references, reference_finder *find_id, remover *remove_one,
               struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    int code = 0;

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    for (; *references; references++) {
        auto_free char *id = NULL;
        if (find_id(&client, *references, &id, err) < 0 || remove_one(&client, id, err) < 0) {
            print_notice("%s", err->text);
            code = EXIT_OWN_FAILURE;
        }
    }
    return code;
}

int delete_path(struct client *client, const char *path, struct error *err)
{
    return client_send(client, &(struct request){"DELETE", path}, err);
}
