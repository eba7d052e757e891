/* The input as a guest's answer to a diff, and to each kind of file call. */
#include "keeper/worker/diff.h"
#include "keeper/worker/file_messages.h"

/* Whatever is passed on must decode at the caller. */
static void check_passes_on(struct message message, struct arena *arena)
{
    struct error err;

    if (message_decode(bytes_of_text(message_text(message, arena)), arena, message, &err) < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_arena struct arena arena = {0};
    struct bytes in = bytes_of(data, size);
    struct diff_batch batch = {0};
    struct file_entry entry = {0};
    struct file_event event = {0};
    struct file_totals totals = {0};

    if (diff_decode_changes(in, &arena, &batch)) {
        check_passes_on(diff_batch_target(&batch), &arena);
        FOR_EACH (change, batch.changes) {
            if (*change->path != '/' || strstr(change->path, "/../") || strstr(change->path, "//"))
                abort();
        }
    }
    if (file_decode_entry(in, &arena, &entry))
        check_passes_on(file_entry_target(&entry), &arena);
    if (file_decode_event(in, &arena, &event))
        check_passes_on(file_event_target(&event), &arena);
    if (file_decode_totals(in, &totals))
        check_passes_on(file_totals_target(&totals), &arena);
    return 0;
}
