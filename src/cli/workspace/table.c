#include "cli/workspace/table.h"

#include <strings.h>

void rows_add(struct rows *rows, struct row *row)
{
    if ((rows->count & (rows->count - 1)) == 0)
        rows->items = (struct row **)alloc_resize(
            (void *)rows->items, rows->count ? 2 * rows->count : 1, sizeof(struct row *));
    rows->items[rows->count++] = row;
}

void rows_free(struct rows *rows)
{
    free((void *)rows->items);
    *rows = (struct rows){0};
}

struct row *path_table_find(const struct path_table *table, const char *path)
{
    return hash_map_get(&table->by_path, path);
}

struct row *path_table_get(struct path_table *table, const char *path)
{
    struct row *row = path_table_find(table, path);

    if (row)
        return row;
    row = alloc_zeroed(sizeof(*row));
    row->path = text_copy(path);
    (void)hash_map_set(&table->by_path, path, row);
    rows_add(&table->all, row);
    return row;
}

struct row *path_table_parent(struct path_table *table, const struct row *row)
{
    const char *slash = strrchr(row->path, '/');
    auto_free char *path = slash ? bytes_to_text(bytes_of(row->path, slash - row->path)) : NULL;

    return path ? path_table_get(table, path) : NULL;
}

void path_table_free(struct path_table *table)
{
    for (size_t i = 0; i < table->all.count; i++) {
        free(table->all.items[i]->path);
        free(table->all.items[i]);
    }
    rows_free(&table->all);
    hash_map_free(&table->by_path);
}

bool version_equal(const struct version *a, const struct version *b)
{
    return a->kind == b->kind &&
           (!version_has_content(a) || (*a->digest && text_equal(a->digest, b->digest)));
}

bool stamp_equal(const struct stamp *a, const struct stamp *b)
{
    return a->size == b->size && a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

static char kind_of(mode_t mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? KIND_EXECUTABLE : KIND_FILE;
    return !mode           ? KIND_NONE
           : S_ISDIR(mode) ? KIND_FOLDER
           : S_ISLNK(mode) ? KIND_LINK
                           : KIND_SPECIAL;
}

void side_observe(struct side *side, mode_t mode, struct stamp stamp)
{
    if (side->version.kind != kind_of(mode) || !stamp_equal(&side->stamp, &stamp))
        side->version = (struct version){kind_of(mode), .size = stamp.size};
    side->stamp = stamp;
    side->mode = mode;
    side->is_current = true;
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

bool path_is_within(const char *path, const char *top)
{
    size_t length = strlen(top);

    return !length || (strncmp(path, top, length) == 0 && (!path[length] || path[length] == '/'));
}

/* HFS+ leaves these code points out when it compares names. */
static bool is_invisible(const uint8_t *at)
{
    return (at[0] == 0xe2 && at[1] == 0x80 &&
            ((at[2] >= 0x8c && at[2] <= 0x8f) || (at[2] >= 0xaa && at[2] <= 0xae))) ||
           (at[0] == 0xe2 && at[1] == 0x81 && at[2] >= 0xaa && at[2] <= 0xaf) ||
           (at[0] == 0xef && at[1] == 0xbb && at[2] == 0xbf);
}

/* Windows drops dots and spaces at a name's end, and a colon begins the name of a stream. */
static bool begins_with_name(const char *step, const char *name)
{
    while (*name || is_invisible((const uint8_t *)step)) {
        if (is_invisible((const uint8_t *)step))
            step += 3;
        else if (strncasecmp(step++, name++, 1) != 0)
            return false;
    }
    step += strspn(step, ". ");
    return !*step || strchr("/\\:", *step);
}

bool path_is_reserved(const char *path)
{
    for (const char *step = path;; step++) {
        if (begins_with_name(step, ".git") || begins_with_name(step, "git~1") ||
            begins_with_name(step, PULL_DRAFT))
            return true;
        step = strpbrk(step, "/\\");
        if (!step)
            return false;
    }
}
