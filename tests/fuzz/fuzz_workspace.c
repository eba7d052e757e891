/* The parsers of a working folder: of a guest's replies, the client's listings and git's URLs. The
 * first byte chooses what the reply answers, and the size of its pieces. */
#include "cli/workspace/export.h"
#include "cli/workspace/listing.h"
#include "cli/workspace/reply.h"

static void check_rows(struct path_table *table)
{
    for (size_t i = 0; i < table->all.count; i++) {
        const struct row *row = table->all.items[i], *parent = path_table_parent(table, row);

        if (row->guest.is_current && (!workspace_path_is_plain(row->path) ||
                                      (parent && parent->guest.version.kind != KIND_FOLDER)))
            abort();
        (void)path_is_reserved(row->path);
    }
}

static void read_reply(uint8_t choice, struct bytes input, int objects)
{
    struct workspace workspace = {.folder.objects = objects};
    struct path_table *table = &workspace.folder.table;
    struct row *rows[] = {path_table_get(table, "a"), path_table_get(table, "b")};
    struct put puts[] = {{.row = rows[0]}, {0}};
    struct reply kinds[] = {{&workspace, .expects_mark = true, .is_scan = true},
                            {&workspace, .rows = rows, .count = 2},
                            {&workspace, .rows = rows, .count = 2, .expects_content = true},
                            {&workspace, .puts = puts, .count = 2}};
    auto_reply struct reply reply = kinds[choice % COUNT_OF(kinds)];
    struct error err;
    int result = 0;

    reply_begin(&reply);
    for (struct bytes piece;
         result == 0 && input.len && bytes_take(&input, min_size(input.len, choice + 1), &piece);)
        result = reply_take(&reply, piece, &err);
    (void)reply_finish(&reply, &err);
    check_rows(table);
    path_table_free(table);
    free(workspace.mark);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char scratch[] = "/tmp/berth-fuzz-XXXXXX";
    struct bytes input = bytes_of(data, size), rest = input;
    auto_free char *text = bytes_to_text(input);
    auto_free char *url = url_without_credentials(text);
    struct entry entry;
    struct error err;
    uint64_t choice;

    if (url && text_starts_with(url, "https://") && strpbrk(url, "@?"))
        abort();
    while (listing_next(&rest, &entry) > 0)
        continue;
    if (!bytes_take_integer(&input, 1, &choice) || !mkdtemp(scratch))
        return 0;

    auto_fd int objects = folder_open(AT_FDCWD, scratch, &err);
    read_reply(choice, input, objects);
    return tree_remove(AT_FDCWD, scratch, &err) < 0 ? -1 : 0;
}
