#include "lib/policy/name_table.h"

#include <search.h>

#include "lib/base/io.h"

#define SYNTHETIC_BASE 0xc6120000U
/* This is appended to a line that was cut short, so that it is invalid and cannot pass for a
 * shorter name. */
#define INVALID_ENDING "!\n"

struct name_line {
    const char *name;
    uint32_t address;
    char storage[];
};

struct names {
    int fd;
    bool torn; /* the file ends in mid-line */
    void *tree;
    size_t count;
    struct name_line *lines[NAMES_LIMIT]; /* NULL for an invalid line */
};

static int refuse_format(struct error *err)
{
    return error_say(err, EPROTONOSUPPORT, "the table of names is damaged, or from a newer berth");
}

int names_prepare_file(int fd, struct error *err)
{
    char found[sizeof(NAMES_HEADER) - 1];
    ssize_t got = pread(fd, found, sizeof(found), 0);

    if (got < 0)
        return error_set(err, errno, "read the table of names");
    if (memcmp(found, NAMES_HEADER, got) != 0)
        return refuse_format(err);

    int written = io_write_all(fd, bytes_of_text(&NAMES_HEADER[got]), 0);
    return written < 0 ? error_set(err, written, "start the table of names") : 0;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct name_line *)a)->name, ((const struct name_line *)b)->name);
}

static uint32_t add_line(struct names *names, const char *name)
{
    size_t size = strlen(name) + 1;
    struct name_line *entry = alloc_zeroed(sizeof(*entry) + size);

    entry->name = memcpy(entry->storage, name, size);
    names->lines[names->count++] = entry;
    entry->address = SYNTHETIC_BASE + names->count;
    if (!tsearch(entry, &names->tree, compare_entries))
        abort();
    return entry->address;
}

int names_load(struct bytes content, int fd, struct names **ret, struct error *err)
{
    struct bytes line;

    if (!bytes_take(&content, strlen(NAMES_HEADER), &line) ||
        memcmp(line.ptr, NAMES_HEADER, line.len) != 0)
        return refuse_format(err);

    struct names *names = alloc_zeroed(sizeof(*names));
    names->fd = fd;
    while (content.len && names->count < NAMES_LIMIT && !names->torn) {
        const uint8_t *end = memchr(content.ptr, '\n', content.len);
        char name[NAME_SIZE];
        names->torn = !end || !bytes_take(&content, end + 1 - content.ptr, &line);
        if (!names->torn && name_parse(bytes_of(line.ptr, line.len - 1), name))
            add_line(names, name);
        else
            names->count++;
    }
    *ret = names;
    return 0;
}

static void keep_entry(void *entry)
{
}

void names_free(struct names *names)
{
    if (!names)
        return;
    tdestroy(names->tree, keep_entry);
    for (size_t i = 0; i < names->count; i++)
        free(names->lines[i]);
    free(names);
}

/* The line is in the file before the guest hears of its address. */
static int append_line(struct names *names, const char *name)
{
    auto_free char *line = text_format("%s\n", name);

    if (names->torn &&
        write(names->fd, INVALID_ENDING, strlen(INVALID_ENDING)) != (ssize_t)strlen(INVALID_ENDING))
        return -EIO;

    ssize_t put = write(names->fd, line, strlen(line));
    names->torn = put > 0 && (size_t)put < strlen(line);
    names->count += names->torn;
    return put <= 0 || names->torn ? -EIO : 0;
}

int names_assign(struct names *names, const char *name, size_t limit, uint32_t *ret_address)
{
    struct name_line wanted = {.name = name};
    struct name_line **found = tfind(&wanted, &names->tree, compare_entries);

    if (!found && names->count >= min_size(limit, NAMES_LIMIT))
        return -ENOBUFS;
    if (!found && append_line(names, name) < 0)
        return -EIO;
    *ret_address = found ? (*found)->address : add_line(names, name);
    return 0;
}

const char *names_find(const struct names *names, uint32_t address)
{
    uint32_t index = address - SYNTHETIC_BASE - 1;

    return index < names->count && names->lines[index] ? names->lines[index]->name : NULL;
}
