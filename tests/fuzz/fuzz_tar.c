#include <stdio.h>

#include "lib/tar/tar_header.h"

/* In pieces that fit no block. */
static int feed(void *context, struct bytes *ret, struct error *err)
{
    struct bytes *input = context;

    return input->len && bytes_take(input, min_size(input->len, 333), ret);
}

/* No fuzzer would get a checksum right, so a block asks for one with a '!'. */
static void mend_checksums(struct buffer *archive)
{
    for (size_t at = 0; at + TAR_BLOCK <= archive->len; at += TAR_BLOCK) {
        struct tar_header *header = (struct tar_header *)(archive->ptr + at);
        if (header->checksum[0] == '!')
            (void)snprintf(header->checksum, sizeof(header->checksum), "%06o",
                           (unsigned)tar_checksum(*header));
    }
}

static void check_confined(const char *name)
{
    auto_free char *path = tar_confine(name);
    auto_free char *framed = text_format("/%s/", path ? path : "");

    if (path && (path[0] == '/' || strstr(framed, "/../")))
        abort();
}

/* What the writer makes of an entry must read back the same. */
static void check_round_trip(const struct tar_entry *entry)
{
    auto_buffer struct buffer archive = {0};
    struct tar_entry again;
    struct error err;

    tar_append_header(&archive, entry);
    struct bytes input = buffer_bytes(&archive);
    struct tar_reader reader = {.more = feed, .context = &input};
    if (tar_next(&reader, &again, &err) != 1 || again.type != entry->type ||
        !text_equal(again.path, entry->path) || !text_equal(again.target, entry->target) ||
        again.size != entry->size || again.modified_s != entry->modified_s ||
        again.uid != entry->uid)
        abort();
    tar_reader_free(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer archive = {0};
    struct tar_entry entry;
    struct bytes piece;
    struct error err;

    buffer_append(&archive, bytes_of(data, size));
    mend_checksums(&archive);
    struct bytes input = buffer_bytes(&archive);
    struct tar_reader reader = {.more = feed, .context = &input};
    while (tar_next(&reader, &entry, &err) > 0) {
        check_confined(entry.path);
        check_round_trip(&entry);
        while (entry.mode & 1 && tar_read(&reader, &piece, &err) > 0)
            continue;
    }
    tar_reader_free(&reader);
    return 0;
}
