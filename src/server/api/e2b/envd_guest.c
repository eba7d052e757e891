#include "server/api/e2b/envd_guest.h"

#include <strings.h>

#include "lib/base/base64.h"

/* E2B's usual account. The "?" tells the guest to use it only if the image has it, and if the
 * template names no user but root. */
#define DEFAULT_USER "?user"

const char *envd_user(struct api_request *request)
{
    const char *named = http_query(&request->http->target, "username");
    const char *basic = http_field(request->http->head, "Authorization");
    auto_buffer struct buffer pair = {0};

    if (named && *named)
        return named;
    if (basic && strncasecmp(basic, "Basic ", 6) == 0 &&
        base64_decode(bytes_of_text(basic + 6), &pair) && strcspn(buffer_text(&pair), ":"))
        return arena_text_of_bytes(&request->arena,
                                   bytes_of(pair.ptr, strcspn(buffer_text(&pair), ":")));
    return DEFAULT_USER;
}

const char *envd_path(const char *path)
{
    if (path && *path == '~' && (!path[1] || path[1] == '/'))
        path += 1 + strspn(path + 1, "/");
    return path && *path ? path : ".";
}

struct file_arguments envd_file_arguments(struct api_request *request, const char *path)
{
    return (struct file_arguments){.path = arena_text(&request->arena, envd_path(path)),
                                   .user = envd_user(request),
                                   .privileged = true,
                                   .detailed = true};
}

struct text_map envd_view_notes(const struct file_entry *entry, struct arena *arena)
{
    struct text_map view = {0};

    FOR_EACH (note, entry->notes) {
        const char *equals = strchrnul(*note, '=');

        LIST_ADD(arena, &view,
                 {arena_text_of_bytes(arena, bytes_of(*note, equals - *note)),
                  equals + (*equals == '=')});
    }
    return view;
}

static const char *name_or_number(const char *name, int64_t number, struct arena *arena)
{
    return name ? name : arena_format(arena, "%lld", (long long)number);
}

static const char *spell_permissions(const struct file_entry *entry, struct arena *arena)
{
    char permissions[] = "-rwxrwxrwx";

    permissions[0] = entry->type == FILE_TYPE_DIRECTORY ? 'd'
                     : entry->type == FILE_TYPE_SYMLINK ? 'L'
                                                        : '-';
    for (int bit = 0; bit < 9; bit++) {
        if (!(entry->mode >> bit & 1))
            permissions[9 - bit] = '-';
    }
    return arena_text(arena, permissions);
}

/* As in E2B, a link has the type and mode of what it leads to, but its own permissions. */
struct envd_entry envd_view_entry(const struct file_entry *entry, struct arena *arena)
{
    enum file_type type = entry->final_type ? entry->final_type : entry->type;

    return (struct envd_entry){.name = entry->name,
                               .path = entry->path,
                               .type = type == FILE_TYPE_DIRECTORY ? "FILE_TYPE_DIRECTORY"
                                       : type == FILE_TYPE_SYMLINK ? "FILE_TYPE_SYMLINK"
                                                                   : "FILE_TYPE_FILE",
                               .size = arena_format(arena, "%lld", (long long)entry->size),
                               .mode = integer_or(entry->final_mode, entry->mode) & 0777,
                               .permissions = spell_permissions(entry, arena),
                               .owner = name_or_number(entry->owner, entry->uid, arena),
                               .group = name_or_number(entry->group, entry->gid, arena),
                               .modified_at_ms = entry->modified_at_ms,
                               .symlink_target =
                                   entry->final_path ? entry->final_path : entry->target,
                               .metadata = envd_view_notes(entry, arena)};
}
