#include "node/remote/stored_copy.h"

#include "lib/snapshot/seal.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/keeper/folder.h"
#include "protocol/node/documents.h"

#define NOTE "stored.json"

static struct sandbox_stamps read_stamps(int dir)
{
    return (struct sandbox_stamps){file_stamp_of(dir, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST),
                                   file_stamp_of(dir, SANDBOX_ENDED),
                                   file_stamp_of(dir, SANDBOX_DISK)};
}

/* A failure loses nothing: a fetch then does its work again, and keeps the folder as an orphan. */
void stored_copy_note(int dir, const char *key)
{
    struct stored_sandbox_note note = {key, read_stamps(dir)};
    struct error ignored;

    (void)document_write(dir, NOTE, stored_sandbox_note_message(&note), SURVIVES_POWER_CUT,
                         &ignored);
}

static bool is_unchanged(int dir, const struct sandbox_stamps *noted)
{
    struct sandbox_stamps now = read_stamps(dir);

    return message_equal(sandbox_stamps_message(&now), sandbox_stamps_message(noted));
}

const char *stored_copy_key(int dir, bool only_unchanged, struct arena *arena)
{
    struct stored_sandbox_note note = {0};
    struct error ignored;

    if (document_read(dir, NOTE, arena, stored_sandbox_note_target(&note), &ignored) < 0 ||
        (only_unchanged && !is_unchanged(dir, &note.stamps)))
        return "";
    return note.key;
}

bool stored_copy_leaves_out(const char *path)
{
    static const char *const names[] = {SANDBOX_DRAFT, SANDBOX_SPENT, PAUSED_MARK, KEEPER_LOCK,
                                        NOTE};

    for (size_t i = 0; *path && i < COUNT_OF(names); i++) {
        if (text_equal(path + 1, names[i]))
            return true;
    }
    return text_equal(strrchr(path, '.'), ".draft") ||
           (text_starts_with(path, "/vm/") && !text_starts_with(path, "/vm/console.log"));
}
