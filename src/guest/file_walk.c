#include "guest/file_walk.h"

#include "guest/paths.h"
#include "protocol/reasons.h"

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(struct names *names)
{
    if (names->count)
        qsort(names->items, names->count, sizeof(char *), compare_names);
}

int names_read(DIR *listing, struct names *names)
{
    size_t capacity = names->count;

    for (;;) {
        errno = 0;
        const char *name = folder_next(listing);
        if (!name)
            break;
        if (names->count == capacity) {
            capacity = 2 * capacity + 16;
            names->items = alloc_resize(names->items, capacity, sizeof(char *));
        }
        names->items[names->count++] = text_copy(name);
    }
    int result = errno == ENOENT ? 0 : -errno;
    names_sort(names);
    return result;
}

static int walk_listing(DIR *listing, const char *path, int depth, const struct walker *walker,
                        struct error *err);

static int unreadable(const struct walk_item *item, const struct walker *walker, struct error *err)
{
    if (errno == ENOENT || walker->skips_unreadable)
        return WALK_PAST;
    return path_error(err, errno, "read", item->path);
}

static int walk_item(struct walk_item *item, const struct walker *walker, struct error *err)
{
    if (fstatat(item->folder, item->name, &item->status, AT_SYMLINK_NOFOLLOW) < 0)
        return unreadable(item, walker, err);
    int choice = walker->visit(walker->context, item, err);
    if (choice != WALK_INTO || !S_ISDIR(item->status.st_mode))
        return choice;
    if (item->depth == WALK_DEPTH_LIMIT)
        return error_refuse(err, ELOOP, REASON_GUEST_PATH,
                            "folders are nested more than %d deep; use a command instead",
                            WALK_DEPTH_LIMIT);

    auto_dir DIR *listing = folder_list(item->folder, item->name);
    if (!listing)
        return unreadable(item, walker, err);
    choice = walk_listing(listing, item->path, item->depth + 1, walker, err);
    return choice == WALK_PAST && walker->leave ? walker->leave(walker->context, item, err)
                                                : choice;
}

static int walk_listing(DIR *listing, const char *path, int depth, const struct walker *walker,
                        struct error *err)
{
    auto_names struct names names = {0};
    int folder = dirfd(listing);
    int result = names_read(listing, &names);

    if (folder < 0 || (result < 0 && (depth == 1 || !walker->skips_unreadable)))
        return path_error(err, result, "read", path);
    for (size_t i = 0; i < names.count; i++) {
        auto_free char *below = text_format("%s/%s", path[1] ? path : "", names.items[i]);
        struct walk_item item = {folder, names.items[i], below, depth};

        result = walk_item(&item, walker, err);
        if (result < 0 || result == WALK_STOP)
            return result;
    }
    return WALK_PAST;
}

int file_walk(const char *path, const struct walker *walker, struct error *err)
{
    auto_dir DIR *listing = opendir(path);

    if (!listing)
        return path_error(err, errno, "list", path);
    return walk_listing(listing, path, 1, walker, err) < 0 ? error_pass(err) : 0;
}
