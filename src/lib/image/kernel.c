#include "lib/image/kernel.h"

#include <archive.h>
#include <ctype.h>
#include <elf.h>

/* Offsets in a bzImage, from the x86 boot protocol. */
#define SETUP_SECTORS_AT 0x1f1
#define MAGIC_AT 0x202
#define MAGIC 0x53726448 /* "HdrS" */
#define PAYLOAD_OFFSET_AT 0x248
#define PAYLOAD_LENGTH_AT 0x24c
#define SECTOR_SIZE 512

#define RELEASE_LIMIT 64

/* 0 if the field lies outside the file. */
static uint64_t little_endian_at(struct bytes file, size_t offset, size_t width)
{
    struct bytes before, field;
    uint64_t value = 0;

    if (!bytes_take(&file, offset, &before) || !bytes_take(&file, width, &field))
        return 0;
    while (width--)
        value = value << 8 | field.ptr[width];
    return value;
}

static bool is_x86_elf(struct bytes file)
{
    return little_endian_at(file, offsetof(Elf64_Ehdr, e_machine), 2) == EM_X86_64 &&
           memcmp(file.ptr, ELFMAG, SELFMAG) == 0;
}

static bool find_payload(struct bytes file, struct bytes *ret)
{
    size_t start = (little_endian_at(file, SETUP_SECTORS_AT, 1) + 1) * SECTOR_SIZE +
                   little_endian_at(file, PAYLOAD_OFFSET_AT, 4);
    size_t length = little_endian_at(file, PAYLOAD_LENGTH_AT, 4);
    struct bytes before;

    return little_endian_at(file, MAGIC_AT, 4) == MAGIC && length > 4 &&
           bytes_take(&file, start, &before) && bytes_take(&file, length, ret);
}

static bool decompress(struct bytes payload, struct buffer *into)
{
    struct archive *reader = archive_read_new();
    struct archive_entry *entry;
    la_ssize_t count = -1;

    /* The build appends the unpacked size, except to gzip, which ends with it anyway. */
    if (payload.ptr[0] != 0x1f)
        payload.len -= 4;
    (void)archive_read_support_filter_gzip(reader);
    (void)archive_read_support_filter_xz(reader);
    (void)archive_read_support_filter_zstd(reader);
    (void)archive_read_support_format_raw(reader);
    if (archive_read_open_memory(reader, payload.ptr, payload.len) == ARCHIVE_OK &&
        archive_read_next_header(reader, &entry) == ARCHIVE_OK) {
        while (into->len < KERNEL_LIMIT &&
               (count = archive_read_data(reader, buffer_reserve(into, MIB), MIB)) > 0)
            buffer_commit(into, count);
    }
    (void)archive_read_free(reader);
    return count == 0;
}

int kernel_unpack(struct bytes file, struct buffer *into, struct error *err)
{
    struct bytes payload;

    if (is_x86_elf(file)) {
        buffer_append(into, file);
        return 0;
    }
    if (!find_payload(file, &payload))
        return error_say(err, ENOEXEC, "not an x86-64 Linux kernel; give a vmlinux or a bzImage");
    if (!decompress(payload, into) || !is_x86_elf(buffer_bytes(into)))
        return error_say(err, ENOEXEC,
                         "the bzImage holds no x86-64 kernel packed with gzip, xz or zstd; give "
                         "its vmlinux instead");
    return 0;
}

char *kernel_release(struct bytes elf)
{
    static const char banner[] = "Linux version ";
    struct bytes before;

    for (const uint8_t *at; (at = memmem(elf.ptr, elf.len, banner, strlen(banner)));) {
        size_t length = 0;

        if (!bytes_take(&elf, at - elf.ptr + strlen(banner), &before))
            break;
        while (length < min_size(elf.len, RELEASE_LIMIT) && isgraph(elf.ptr[length]))
            length++;
        if (length && isdigit(elf.ptr[0]))
            return bytes_to_text(bytes_of(elf.ptr, length));
    }
    return text_copy("unknown");
}
