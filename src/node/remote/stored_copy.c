#include "node/remote/stored_copy.h"

#include "lib/snapshot/seal.h"
#include "lib/snapshot/snapshot.h"
#include "protocol/keeper/folder.h"

/* {format, key, stamps}: the folder is what the bucket has under key, while the stamps hold. */
#define NOTE "stored.json"
#define NOTE_FORMAT 1

/* A run, a stop and a rollback each write or remove one of these. */
static json_t *read_stamps(int dir)
{
    static const char *const names[] = {SANDBOX_SAVED "/" SNAPSHOT_MANIFEST, SANDBOX_ENDED,
                                        SANDBOX_DISK};
    json_t *stamps = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        seal_add_stamp(dir, names[i], stamps);
    return stamps;
}

/* Without the note, a fetch does its work again and the folder is kept as an orphan. */
void stored_copy_note(int dir, const char *key)
{
    auto_json json_t *note =
        json_pack("{si ss so}", "format", NOTE_FORMAT, "key", key, "stamps", read_stamps(dir));
    struct error ignored;

    (void)json_write_file(dir, NOTE, note, SURVIVES_POWER_CUT, &ignored);
}

char *stored_copy_key(int dir, bool only_unchanged)
{
    auto_json json_t *stamps = only_unchanged ? read_stamps(dir) : NULL, *note = NULL;
    struct error ignored;

    if (json_read_file(dir, NOTE, NOTE_FORMAT, &note, &ignored) < 0 ||
        (stamps && !json_equal(stamps, json_object_get(note, "stamps"))))
        return text_copy("");
    return text_copy(json_get_text(note, "key", ""));
}

bool stored_copy_leaves_out(const char *path)
{
    static const char *const names[] = {SANDBOX_DRAFT, SANDBOX_SPENT, SANDBOX_PAUSED, KEEPER_LOCK,
                                        NOTE};

    for (size_t i = 0; *path && i < COUNT_OF(names); i++) {
        if (text_equal(path + 1, names[i]))
            return true;
    }
    return text_equal(strrchr(path, '.'), ".draft") ||
           (text_starts_with(path, "/vm/") && !text_starts_with(path, "/vm/console.log"));
}
