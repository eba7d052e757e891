/* The input is a list of entries, since a fuzzer rarely gets past tar's checksums by itself. Each
 * line is a type, a path, a space and a link's target. Nothing may appear beside the destination.
 */
#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>

#include "cli/transfer/tar.h"

static void add_entry(struct archive *archive, char *line)
{
    static const mode_t types[] = {AE_IFREG, AE_IFDIR, AE_IFLNK, AE_IFIFO};
    unsigned kind = (unsigned char)*line++ % (COUNT_OF(types) + 1);
    struct archive_entry *entry = archive_entry_new();

    archive_entry_copy_pathname(entry, strsep(&line, " "));
    archive_entry_set_mode(entry, types[kind % COUNT_OF(types)] | 07777);
    if (kind == COUNT_OF(types))
        archive_entry_copy_hardlink(entry, line ? line : "x");
    else if (types[kind] == AE_IFLNK)
        archive_entry_copy_symlink(entry, line ? line : "..");
    (void)archive_write_header(archive, entry);
    archive_entry_free(entry);
}

/* Should the guard ever break, no path may get further than the scratch folder. */
static bool stays_in_scratch(const char *text)
{
    const char *up = strstr(text, "..");

    for (const char *line = text; line; line = strchr(line + 1, '\n')) {
        const char *type = line + (*line == '\n');
        if (*type && type[1] == '/')
            return false;
        if (!*line)
            break;
    }
    return !strstr(text, " /") && !(up && strstr(up + 1, ".."));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    char scratch[] = "/tmp/berth-fuzz-XXXXXX";
    char *rest = NULL;
    struct error err;

    if (!stays_in_scratch(text))
        return -1;
    auto_fd int fd = memfd_create("archive", 0);
    struct archive *archive = archive_write_new();
    (void)archive_write_set_format_gnutar(archive);
    (void)archive_write_open_fd(archive, fd);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        add_entry(archive, line);
    (void)archive_write_free(archive);

    if (!mkdtemp(scratch) || lseek(fd, 0, SEEK_SET) < 0)
        abort();
    auto_fd int outside = folder_open(AT_FDCWD, scratch, &err);
    auto_fd int inside = folder_make(outside, "inside", 0700, &err);
    (void)tar_unpack(fd, inside, &err);
    if (tree_remove(outside, "inside", &err) < 0 || rmdir(scratch) < 0)
        abort();
    return 0;
}
