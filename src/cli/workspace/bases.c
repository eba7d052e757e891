#include "cli/workspace/bases.h"

#include <stdio.h>

#include "cli/terminal/print.h"
#include "cli/workspace/merge.h"

#define NO_RESULT "conflict"

/* Every run replays the same merges, so each result is cached as a symbolic link among the objects.
 * This returns that link's name. */
static char *name_of_merge(const struct version *from, const struct version *to,
                           const struct version *onto)
{
    auto_free char *inputs = text_format("%c%s%c%s%c%s", from->kind, from->digest, to->kind,
                                         to->digest, onto->kind, onto->digest);
    char digest[DIGEST_SIZE];

    digest_of(bytes_of_text(inputs), digest);
    return text_format("merge-%s", digest);
}

/* Applies the change from one version to another onto a third. Returns whether that was
 * possible. */
static int carry(struct folder *folder, const struct version *from, const struct version *to,
                 struct version *onto, struct error *err)
{
    struct version merged = {0};
    char noted[DIGEST_SIZE + 1] = "";
    struct stat status;

    if (version_equal(onto, from) || version_equal(onto, to)) {
        *onto = *to;
        return true;
    }
    if (!version_is_file(from) || !version_is_file(to) || !version_is_file(onto))
        return false;

    auto_free char *name = name_of_merge(from, to, onto);
    (void)!readlinkat(folder->objects, name, noted, DIGEST_SIZE);
    if (text_equal(noted, NO_RESULT))
        return false;
    if (digest_is_valid(noted + 1) && fstatat(folder->objects, noted + 1, &status, 0) == 0) {
        *onto = (struct version){*noted, .size = status.st_size};
        text_set(onto->digest, DIGEST_SIZE, noted + 1);
        return true;
    }

    int result = merge_versions(folder, from, onto, to, "other", &merged, err);
    if (result < 0 || result == MERGE_IMPOSSIBLE)
        return result < 0 ? result : false;
    (void)snprintf(noted, sizeof(noted), "%c%s", merged.kind, merged.digest);
    (void)!symlinkat(result == MERGE_CLEAN ? noted : NO_RESULT, folder->objects, name);
    if (result == MERGE_CLEAN)
        *onto = merged;
    return result == MERGE_CLEAN;
}

/* A pushed edit is the user's and not the sandbox's work, so it is applied to row->sent as well.
 * The edit is merged into the base and does not replace it, because an earlier pull may have been
 * undone since the push, and the base must then stay without that pull. */
static int replay_push(struct folder *folder, struct row *row, const struct entry *entry,
                       struct error *err)
{
    bool was_added = row->was_pulled && !row->sent.kind && version_has_content(&entry->new);
    int is_carried = carry(folder, &entry->old, &entry->new, &row->base, err);
    int keeps_work = row->was_pulled && !was_added
                         ? carry(folder, &entry->old, &entry->new, &row->sent, err)
                         : 0;

    if (is_carried < 0 || keeps_work < 0)
        return error_pass(err);
    /* A file that only an undone pull had brought is still the sandbox's work. */
    if (!is_carried && (row->base.kind || !version_has_content(&entry->new)))
        row->base = entry->new;
    row->was_pulled = was_added || (keeps_work && !version_equal(&row->sent, &row->base));
    row->was_declined = row->is_replaced = false;
    return 0;
}

int base_replay(struct folder *folder, const struct entry *entry, enum replaying how,
                struct error *err)
{
    struct row *row = path_table_get(&folder->table, entry->path);
    struct version before = row->base;
    int is_carried = true;

    if (how == REPLAY_PUSH)
        return replay_push(folder, row, entry, err);
    if (how == REPLAY_PULL)
        row->base = entry->new;
    else if ((is_carried = carry(folder, &entry->old, &entry->new, &row->base, err)) < 0)
        return error_pass(err);
    if (!is_carried && how == REPLAY_REPLACED && entry->mode != ENTRY_DECLINED)
        print_notice("a sibling's change to %s overlaps another, so some of it may stay",
                     row->path);
    if (!is_carried)
        return 0;
    row->sent = row->was_pulled ? row->sent : before;
    row->was_pulled = true;
    row->was_declined = entry->mode == ENTRY_DECLINED;
    row->is_replaced = how == REPLAY_REPLACED;
    return 0;
}
