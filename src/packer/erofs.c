/* The structures are those of the kernel's fs/erofs/erofs_fs.h, little-endian as x86 is. */
#include "packer/erofs.h"

#include <dirent.h>

#define SUPERBLOCK_OFFSET 1024
#define MAGIC 0xe0f5e1e2
#define SLOT_SIZE 32
#define ATTRIBUTES_HEADER_SIZE 12
#define ATTRIBUTES_LIMIT (128 * KIB)
#define FORMAT_EXTENDED 1
#define FORMAT_INLINE (2 << 1)

struct superblock {
    uint32_t magic, checksum, compatible_features;
    uint8_t block_bits, extra_slots;
    uint16_t root;
    uint64_t inode_count, built_s;
    uint32_t built_ns, block_count, inodes_block, shared_attributes_block;
};

struct stored_inode {
    uint16_t format, attribute_words, mode, reserved;
    uint64_t size;
    uint32_t block_or_device, number, uid, gid;
    uint64_t modified_s;
    uint32_t modified_ns, links;
    uint8_t more_reserved[16];
};

struct __attribute__((packed)) stored_entry {
    uint64_t place;
    uint16_t name_offset;
    uint8_t type, reserved;
};

struct stored_attribute {
    uint8_t name_length, namespace;
    uint16_t value_size;
};

_Static_assert(sizeof(struct stored_inode) == 64 && sizeof(struct stored_entry) == 12, "on disk");

struct writer {
    struct tree *tree;
    struct inode **inodes; /* in the order of their places */
    size_t count;
    uint64_t end; /* where the inodes so far end, in bytes */
    struct buffer table;
};

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static void pad_to(struct buffer *buffer, size_t length)
{
    size_t count = length - buffer->len;

    memset(buffer_reserve(buffer, count), 0, count);
    buffer_commit(buffer, count);
}

int erofs_put(int image, struct bytes content, off_t offset, struct error *err)
{
    int result = io_write_at(image, content, offset);

    return result < 0 ? error_set(err, result, "write the image") : 0;
}

static bool has_attribute(const struct buffer *attributes, int namespace, const char *name)
{
    struct stored_attribute stored;

    for (size_t at = 0; at < attributes->len;
         at += round_up(sizeof(stored) + stored.name_length + stored.value_size, 4)) {
        memcpy(&stored, attributes->ptr + at, sizeof(stored));
        if (stored.namespace == namespace && stored.name_length == strlen(name) &&
            memcmp(attributes->ptr + at + sizeof(stored), name, stored.name_length) == 0)
            return true;
    }
    return false;
}

int erofs_add_attribute(struct buffer *attributes, const char *name, struct bytes value,
                        struct error *err)
{
    static const char *const namespaces[] = {[1] = "user.",
                                             "system.posix_acl_access",
                                             "system.posix_acl_default",
                                             "trusted.",
                                             [6] = "security."};

    if (strlen(name) > UINT8_MAX || value.len > UINT16_MAX ||
        attributes->len + value.len > ATTRIBUTES_LIMIT)
        return bad_image(err, "a file has at most %d bytes of attributes", (int)ATTRIBUTES_LIMIT);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        if (!namespaces[i] || !text_starts_with(name, namespaces[i]))
            continue;

        const char *rest = name + strlen(namespaces[i]);
        struct stored_attribute stored = {strlen(rest), i, value.len};
        if (has_attribute(attributes, (int)i, rest))
            break;
        buffer_append(attributes, bytes_of(&stored, sizeof(stored)));
        buffer_append(attributes, bytes_of_text(rest));
        buffer_append(attributes, value);
        pad_to(attributes, round_up(attributes->len, 4));
    }
    return 0;
}

/* Drops what the image under this one provides, and gives whiteouts an overlay's form. */
static void settle_entries(struct tree *tree, struct inode *folder)
{
    size_t kept = 0;

    for (size_t i = 0; i < folder->entry_count; i++) {
        struct entry entry = folder->entries[i];

        if (tree_is_under(tree, entry.layer) || (!entry.inode && !entry.covers)) {
            inode_release(tree, entry.inode);
            free(entry.name);
            continue;
        }
        entry.inode = entry.inode ? entry.inode : inode_new(S_IFCHR);
        folder->entries[kept++] = entry;
    }
    folder->entry_count = kept;
}

static int compare_entries(const void *one, const void *other)
{
    return strcmp(((const struct entry *)one)->name, ((const struct entry *)other)->name);
}

/* Each block holds some entries and then their names, all in the order of the names. */
static void render_folder(struct inode *folder, struct buffer *out)
{
    size_t count = folder->entry_count + 2;
    auto_free struct entry *entries = alloc_resize(NULL, count, sizeof(*entries));

    entries[0] = (struct entry){".", folder};
    entries[1] = (struct entry){"..", folder->parent ? folder->parent : folder};
    if (folder->entry_count)
        memcpy(entries + 2, folder->entries, folder->entry_count * sizeof(*entries));
    qsort(entries, count, sizeof(*entries), compare_entries);

    for (size_t first = 0, last = 0; first < count; first = last) {
        for (size_t used = 0; last < count; last++) {
            used += sizeof(struct stored_entry) + strlen(entries[last].name);
            if (used > BLOCK_SIZE)
                break;
        }
        pad_to(out, round_up(out->len, BLOCK_SIZE));
        for (size_t i = first, offset = (last - first) * sizeof(struct stored_entry); i < last;
             i++) {
            static const uint8_t types[] = {[DT_REG] = 1, [DT_DIR] = 2,  [DT_CHR] = 3,
                                            [DT_BLK] = 4, [DT_FIFO] = 5, [DT_LNK] = 7};
            struct stored_entry stored = {entries[i].inode->place, offset,
                                          types[IFTODT(entries[i].inode->mode)]};

            buffer_append(out, bytes_of(&stored, sizeof(stored)));
            offset += strlen(entries[i].name);
        }
        for (size_t i = first; i < last; i++)
            buffer_append(out, bytes_of_text(entries[i].name));
    }
}

static size_t head_size(const struct inode *inode)
{
    return sizeof(struct stored_inode) +
           (inode->attributes.len ? ATTRIBUTES_HEADER_SIZE + inode->attributes.len : 0);
}

/* A small folder or link follows its inode, in the same block. */
static bool is_inline(const struct inode *inode)
{
    return !S_ISREG(inode->mode) && inode->size && head_size(inode) + inode->size <= BLOCK_SIZE / 2;
}

static int give_place(struct writer *writer, struct inode *inode, struct error *err)
{
    if (S_ISDIR(inode->mode)) {
        auto_buffer struct buffer content = {0};

        settle_entries(writer->tree, inode);
        render_folder(inode, &content);
        inode->size = content.len;
        if (inode->is_opaque && erofs_add_attribute(&inode->attributes, "trusted.overlay.opaque",
                                                    bytes_of_text("y"), err) < 0)
            return error_pass(err);
    }

    uint64_t size = head_size(inode) + (is_inline(inode) ? inode->size : 0);
    if (writer->end % BLOCK_SIZE + size > BLOCK_SIZE)
        writer->end = round_up(writer->end, BLOCK_SIZE);
    inode->place = writer->end / SLOT_SIZE;
    writer->end = round_up(writer->end + size, SLOT_SIZE);
    if ((writer->count & (writer->count - 1)) == 0)
        writer->inodes =
            alloc_resize(writer->inodes, 2 * writer->count + 1, sizeof(struct inode *));
    writer->inodes[writer->count++] = inode;
    return 0;
}

static uint32_t count_links(const struct inode *inode)
{
    uint32_t links = S_ISDIR(inode->mode) ? 2 : inode->links;

    for (size_t i = 0; i < inode->entry_count; i++)
        links += S_ISDIR(inode->entries[i].inode->mode);
    return links;
}

static int write_inode(struct writer *writer, struct inode *inode, struct error *err)
{
    struct tree *tree = writer->tree;
    auto_buffer struct buffer content = {0};
    size_t attributes = inode->attributes.len;

    if (S_ISDIR(inode->mode))
        render_folder(inode, &content);
    else if (inode->target)
        buffer_append(&content, bytes_of_text(inode->target));
    if (content.len && !is_inline(inode)) {
        inode->block = (uint32_t)tree->next_block;
        tree->next_block += round_up(content.len, BLOCK_SIZE) / BLOCK_SIZE;
        if (erofs_put(tree->image, buffer_bytes(&content), (off_t)inode->block * BLOCK_SIZE, err) <
            0)
            return error_pass(err);
    }

    struct stored_inode stored = {.format =
                                      FORMAT_EXTENDED | (is_inline(inode) ? FORMAT_INLINE : 0),
                                  .attribute_words = attributes ? attributes / 4 + 1 : 0,
                                  .mode = inode->mode,
                                  .size = inode->size,
                                  .block_or_device = inode->block | inode->device,
                                  .number = (uint32_t)inode->place,
                                  .uid = inode->uid,
                                  .gid = inode->gid,
                                  .modified_s = inode->modified.tv_sec,
                                  .modified_ns = inode->modified.tv_nsec,
                                  .links = count_links(inode)};
    pad_to(&writer->table, inode->place * SLOT_SIZE);
    buffer_append(&writer->table, bytes_of(&stored, sizeof(stored)));
    pad_to(&writer->table, writer->table.len + (attributes ? ATTRIBUTES_HEADER_SIZE : 0));
    buffer_append(&writer->table, buffer_bytes(&inode->attributes));
    if (is_inline(inode))
        buffer_append(&writer->table, buffer_bytes(&content));
    return 0;
}

static int place_all(struct writer *writer, struct error *err)
{
    if (give_place(writer, writer->tree->root, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < writer->count; i++) {
        const struct inode *folder = writer->inodes[i];

        for (size_t j = 0; j < folder->entry_count; j++) {
            struct inode *inode = folder->entries[j].inode;
            if (!inode->place && give_place(writer, inode, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}

static void writer_free(struct writer *writer)
{
    free(writer->inodes);
    buffer_free(&writer->table);
}

int erofs_finish(struct tree *tree, struct error *err)
{
    /* The first inode does not get the number 0, which programs take to mean a deleted file. */
    __attribute__((cleanup(writer_free))) struct writer writer = {tree, .end = SLOT_SIZE * 2};

    if (place_all(&writer, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < writer.count; i++) {
        if (write_inode(&writer, writer.inodes[i], err) < 0)
            return error_pass(err);
    }
    pad_to(&writer.table, round_up(writer.table.len, BLOCK_SIZE));

    struct superblock superblock = {.magic = MAGIC,
                                    .block_bits = 12,
                                    .root = (uint16_t)tree->root->place,
                                    .inode_count = writer.count,
                                    .block_count = tree->next_block + writer.table.len / BLOCK_SIZE,
                                    .inodes_block = (uint32_t)tree->next_block};
    if (erofs_put(tree->image, buffer_bytes(&writer.table), (off_t)tree->next_block * BLOCK_SIZE,
                  err) < 0)
        return error_pass(err);
    return erofs_put(tree->image, bytes_of(&superblock, sizeof(superblock)), SUPERBLOCK_OFFSET,
                     err);
}
