#include "cli/client/references.h"

#include "cli/terminal/arguments.h"
#include "cli/terminal/print.h"
#include "lib/base/uuid.h"

struct kind {
    const char *name;
    const char *prefix;
    const char *path;
    const char *items; /* the list's member */
    const char *lister;
};

static const struct kind sandboxes = {"sandbox", "sbx_", "/v1/sandboxes", "data", "berth ls"};
static const struct kind snapshots = {"snapshot", "snap_", "/v1/snapshots", "data",
                                      "berth snapshot ls"};
static const struct kind volumes = {"volume", "", "/v1/volumes", "volumes", "berth volume ls"};

const char *collection_of(const char *id)
{
    return text_starts_with(id, snapshots.prefix) ? snapshots.path : sandboxes.path;
}

static int find(struct client *client, const struct kind *kind, const char *reference,
                char **ret_id, struct error *err)
{
    auto_free char *escaped = url_escaped(reference);
    auto_json json_t *page = NULL;
    struct uuid uuid;

    /* The second form is E2B's. */
    if ((text_starts_with(reference, kind->prefix) &&
         uuid_parse(reference + strlen(kind->prefix), &uuid)) ||
        (kind == &sandboxes && uuid_parse_plain(reference, &uuid))) {
        *ret_id = text_format("%s%s", kind->prefix, uuid.text);
        return 0;
    }
    if (*reference && client_get(client, &page, err, "%s?ref=%s", kind->path, escaped) < 0)
        return error_pass(err);

    const json_t *matches = json_object_get(page, kind->items);
    if (json_array_size(matches) == 0)
        return error_say(err, ENOENT, "no %s is called '%s'; `%s` lists them", kind->name,
                         reference, kind->lister);
    if (json_array_size(matches) > 1)
        return error_say(err, EINVAL, "'%s' fits %zu %s; use an id from `%s`", reference,
                         json_array_size(matches), strrchr(kind->path, '/') + 1, kind->lister);
    *ret_id = url_escaped(json_get_text(json_array_get(matches, 0), "id", ""));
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
    return client_call(client, &(struct request){"DELETE", path}, NULL, err);
}
