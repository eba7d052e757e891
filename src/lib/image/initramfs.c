#include "lib/image/initramfs.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/program.h"
#include "lib/image/assets.h"
#include "protocol/link/guest_machine.h"

#define MEMBER_LIMIT (64 * MIB)

#define auto_cpio __attribute__((cleanup(cpio_free)))

static void cpio_free(struct archive **cpio)
{
    (void)archive_write_free(*cpio);
}

static la_ssize_t append_block(struct archive *cpio, void *into, const void *block, size_t length)
{
    buffer_append(into, bytes_of(block, length));
    return (la_ssize_t)length;
}

/* Writing to memory fails only when there is none left. */
static struct archive *cpio_new(struct buffer *into)
{
    struct archive *cpio = archive_write_new();

    if (!cpio || archive_write_set_format_cpio_newc(cpio) != ARCHIVE_OK ||
        archive_write_open(cpio, into, NULL, append_block, NULL) != ARCHIVE_OK)
        abort();
    return cpio;
}

/* Owner and time stay zero, so equal content makes an equal archive. */
static int cpio_add(struct archive *cpio, const char *name, mode_t mode, struct bytes content,
                    struct error *err)
{
    struct archive_entry *entry = archive_entry_new();

    archive_entry_set_pathname(entry, name + strspn(name, "/"));
    archive_entry_set_mode(entry, mode);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)content.len);
    bool written = archive_write_header(cpio, entry) == ARCHIVE_OK &&
                   (!content.len || archive_write_data(cpio, content.ptr, content.len) > 0);
    archive_entry_free(entry);
    return written ? 0 : error_say(err, EIO, "pack %s: %s", name, archive_error_string(cpio));
}

static int cpio_add_file(struct archive *cpio, const char *name, mode_t mode, int dir,
                         const char *path, struct error *err)
{
    auto_buffer struct buffer content = {0};

    if (file_read(dir, path, MEMBER_LIMIT, &content, err) < 0)
        return error_pass(err);
    return cpio_add(cpio, name, S_IFREG | mode, buffer_bytes(&content), err);
}

int initramfs_pack_modules(int dir, const char *path, struct buffer *into, struct error *err)
{
    auto_dir DIR *listing = path ? folder_list(dir, path) : NULL;
    if (path && !listing)
        return error_set(err, errno, "list %s", path);

    auto_cpio struct archive *cpio = cpio_new(into);
    if (cpio_add(cpio, GUEST_BOOT_MODULES, S_IFDIR | 0755, bytes_of(NULL, 0), err) < 0)
        return error_pass(err);
    for (const char *module; listing && (module = folder_next(listing));) {
        auto_free char *name = text_format("%s/%s", GUEST_BOOT_MODULES, module);

        if (cpio_add_file(cpio, name, 0644, dirfd(listing), module, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int pack_agent(struct buffer *into, struct error *err)
{
    auto_free char *agent = NULL;

    if (program_find_own("berth-agent", &agent, err) < 0)
        return error_pass(err);

    auto_cpio struct archive *cpio = cpio_new(into);
    return cpio_add_file(cpio, "/init", 0755, AT_FDCWD, agent, err);
}

int initramfs_store(int node_dir, const struct guest_kernel *kernel, struct digest *ret,
                    struct error *err)
{
    auto_free char *modules = text_format("assets/%s", kernel->boot_modules.hex);
    auto_buffer struct buffer content = {0};

    if (file_read(node_dir, modules, MEMBER_LIMIT, &content, err) < 0 ||
        pack_agent(&content, err) < 0 ||
        asset_store(node_dir, buffer_bytes(&content), ret->hex, err) < 0)
        return error_wrap(err, "make the initramfs");
    return 0;
}
