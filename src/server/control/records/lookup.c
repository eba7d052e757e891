#include "server/control/records/lookup.h"

#include <ctype.h>

#include "protocol/reasons.h"
#include "server/store/snapshots.h"
#include "server/store/volumes.h"

#define MIN_SHORT_PREFIX 4

int no_such_sandbox(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "there is no sandbox %s", id);
}

bool caller_reaches(const struct caller *caller, const char *sandbox)
{
    return !*caller->sandbox.text || text_equal(caller->sandbox.text, sandbox);
}

int find_sandbox_status(struct store *store, const struct caller *caller, const char *id,
                        struct sandbox_status *ret, struct error *err)
{
    int found = store_get_sandbox_status(store, id, ret, err);

    if (found < 0)
        return found;
    if (!found || !text_equal(ret->project, caller->project) || !caller_reaches(caller, id) ||
        ret->state == SANDBOX_DELETED)
        return no_such_sandbox(id, err);
    return 0;
}

int find_sandbox(struct store *store, const struct caller *caller, const char *id,
                 struct sandbox_record *ret, struct error *err)
{
    int found =
        caller_reaches(caller, id) ? store_get_sandbox(store, caller->project, id, ret, err) : 0;

    return found < 0 ? found : found ? 0 : no_such_sandbox(id, err);
}

int find_owner(struct store *store, const char *sandbox, struct caller *ret, struct error *err)
{
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(store, sandbox, &status, err) < 0)
        return error_pass(err);
    *ret = (struct caller){0};
    text_set(ret->project, sizeof(ret->project), status.project);
    return 0;
}

int find_snapshot(struct store *store, const struct caller *caller, const char *id,
                  struct snapshot_record *ret, struct inherited_settings *ret_inherited,
                  struct error *err)
{
    if (store_get_snapshot(store, id, ret, ret_inherited, err) < 0)
        return error_pass(err);
    if (ret->deleted || !text_equal(ret->project, caller->project))
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND, "there is no snapshot %s", id);
    return 0;
}

int require_ready(const struct snapshot_record *snapshot, struct error *err)
{
    if (snapshot->state == SNAPSHOT_CREATING)
        return error_refuse(err, EAGAIN, REASON_NOT_READY,
                            "the snapshot is still being taken; try again");
    if (snapshot->state == SNAPSHOT_FAILED)
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_FAILED, "the snapshot was not taken: %s",
                            snapshot->failure);
    return 0;
}

int find_volume(struct store *store, const char *project, const char *id, struct volume_record *ret,
                struct error *err)
{
    int found = store_get_volume(store, project, id, ret, err);

    if (found == 0)
        return error_refuse(err, ENOENT, REASON_VOLUME_NOT_FOUND, "there is no volume %s", id);
    return found < 0 ? found : 0;
}

static bool parse_short_prefix(const char *text, char ret[SHORT_ID_LENGTH + 1])
{
    size_t length = strspn(text, "0123456789abcdefABCDEF");

    if (text[length] || length < MIN_SHORT_PREFIX || length > SHORT_ID_LENGTH)
        return false;
    for (size_t i = 0; i <= length; i++)
        ret[i] = (char)tolower((unsigned char)text[i]);
    return true;
}

void query_parse(const struct caller *caller, const struct list_query *query, const char *id_prefix,
                 struct parsed_query *ret)
{
    const char *ref = query->ref;

    ret->filter = (struct list_filter){caller->project, query->after, ref, .limit = query->limit};
    if (ref &&
        uuid_parse(ref + (text_starts_with(ref, id_prefix) ? strlen(id_prefix) : 0), &ret->id))
        ret->filter.id = ret->id.text;
    if (ref && parse_short_prefix(ref, ret->short_prefix))
        ret->filter.short_prefix = ret->short_prefix;
}
