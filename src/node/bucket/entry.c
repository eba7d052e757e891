#include "node/bucket/entry.h"

#define ENGINE_NAME_LIMIT 64

static bool is_release(const char *text)
{
    return text_starts_with(text, DIGEST_SCHEME) && digest_is_valid(text + strlen(DIGEST_SCHEME));
}

static bool is_name(const char *text)
{
    return text && catalog_check_name("", text, &(struct error){0}) == 0;
}

enum entry_kind entry_kind_of(const char *path)
{
    if (!text_equal(strrchr(path, '.'), ".json"))
        return ENTRY_UNKNOWN;

    auto_free char *stem = bytes_to_text(bytes_of(path, strlen(path) - strlen(".json")));
    char *rest = stem;
    const char *top = strsep(&rest, "/");
    if (text_equal(top, "kernel") && !rest)
        return ENTRY_KERNEL;
    if (text_equal(top, "authorities") && digest_is_valid(rest))
        return ENTRY_AUTHORITY;

    const char *project = strsep(&rest, "/"), *name = strsep(&rest, "/");
    if (!text_equal(top, "templates") || !is_name(project) || !is_name(name) || !rest)
        return ENTRY_UNKNOWN;
    if (*rest == '@' && is_release(rest + 1))
        return ENTRY_RETIRED;
    return is_name(rest) ? ENTRY_TEMPLATE : ENTRY_UNKNOWN;
}

bool entry_is_pin(const char *name)
{
    if (name && text_starts_with(name, "assets/"))
        return digest_is_valid(name + strlen("assets/"));
    if (!name || !text_starts_with(name, "engines/"))
        return false;

    const char *engine = name + strlen("engines/");
    size_t length = strspn(engine, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length && length <= ENGINE_NAME_LIMIT && !engine[length];
}

bool entry_template_is_valid(const struct template *template)
{
    return is_name(template->name) && is_name(template->tag) && template->digest &&
           is_release(template->digest) && *template->images.image.hex;
}

struct text_list entry_pins_of_assets(struct digest_list assets, struct arena *arena)
{
    struct text_list pins = {arena_alloc(arena, sizeof(*pins.items))};

    FOR_EACH (asset, assets)
        LIST_ADD(arena, &pins, arena_format(arena, "assets/%s", asset->hex));
    return pins;
}
