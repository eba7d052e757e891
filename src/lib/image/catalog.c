#include "lib/image/catalog.h"

#include "protocol/reasons.h"

#define KERNEL_DOCUMENT "kernel.json"
#define RETIREMENT_S 3600

int catalog_kernel(int node_dir, struct arena *arena, struct guest_kernel *ret, struct error *err)
{
    int result = document_read(node_dir, KERNEL_DOCUMENT, arena, guest_kernel_target(ret), err);

    if (result == -ENOENT)
        return error_refuse(err, ENOPKG, REASON_NOT_SET_UP,
                            "there is no guest kernel yet; run berth setup");
    return result;
}

int catalog_set_kernel(int node_dir, const struct guest_kernel *kernel, struct error *err)
{
    struct guest_kernel stored = *kernel;

    stored.format = GUEST_KERNEL_FORMAT;
    return document_write(node_dir, KERNEL_DOCUMENT, guest_kernel_message(&stored),
                          SURVIVES_POWER_CUT, err);
}

/* Reads the template that has this one's name and tag now. False if there is none. */
static bool read_replaced(int node_dir, const char *project, const struct template *template,
                          struct arena *arena, struct template *ret)
{
    auto_free char *path =
        text_format("templates/%s/%s/%s.json", project, template->name, template->tag);
    struct error ignored;

    return document_read(node_dir, path, arena, template_target(ret), &ignored) >= 0;
}

int catalog_complete_template(int node_dir, const char *project, struct template *template,
                              struct arena *arena, struct error *err)
{
    struct digest_list images = {0};
    struct template earlier = {0};
    int64_t size = 0;

    if (catalog_check_name("project", project, err) < 0 ||
        catalog_check_name("name", template->name, err) < 0 ||
        catalog_check_name("tag", template->tag, err) < 0)
        return error_pass(err);
    template_assets(template, arena, &images);
    if (!*template->images.image.hex)
        return error_set(err, ENOENT, "find the image of template %s", template->name);
    FOR_EACH (image, images) {
        auto_free char *path = text_format("assets/%s", image->hex);
        struct stat status;

        if (fstatat(node_dir, path, &status, 0) < 0)
            return error_set(err, errno, "find the image of template %s", template->name);
        size += status.st_size;
    }
    template->format = TEMPLATE_FORMAT;
    template->digest = template_compute_digest(template, arena);
    template->size_bytes = size;

    (void)read_replaced(node_dir, project, template, arena, &earlier);
    if (!template->aliases.items)
        template->aliases = earlier.aliases;
    if (!template->created_at_ms)
        template->created_at_ms =
            text_equal(earlier.digest, template->digest) ? earlier.created_at_ms : clock_wall_ms();
    return 0;
}

int catalog_add_template(int node_dir, const char *project, struct template *template,
                         struct arena *arena, struct error *err)
{
    auto_free char *path = text_format("templates/%s/%s", project, template->name);
    auto_free char *file = text_format("%s.json", template->tag);
    struct template earlier = {0};

    if (catalog_complete_template(node_dir, project, template, arena, err) < 0)
        return error_pass(err);
    auto_fd int folder = folder_make(node_dir, path, 0700, err);
    if (folder < 0)
        return error_pass(err);

    /* A create that was accepted a moment ago names the earlier release by its digest. */
    if (read_replaced(node_dir, project, template, arena, &earlier) &&
        !text_equal(earlier.digest, template->digest)) {
        auto_free char *retired = text_format("@%s.json", earlier.digest);

        if (document_write(folder, retired, template_message(&earlier), SURVIVES_POWER_CUT, err) <
            0)
            return error_pass(err);
    }
    return document_write(folder, file, template_message(template), SURVIVES_POWER_CUT, err);
}

int catalog_remove_template(int node_dir, const char *project, const char *name, const char *tag,
                            struct error *err)
{
    auto_free char *folder = text_format("templates/%s/%s", project, name);
    auto_free char *path = tag ? text_format("%s/%s.json", folder, tag) : text_copy(folder);
    auto_free char *parent = tag ? text_copy(folder) : text_format("templates/%s", project);

    if (catalog_check_name("project", project, err) < 0 ||
        catalog_check_name("name", name, err) < 0 ||
        (tag && catalog_check_name("tag", tag, err) < 0))
        return error_pass(err);
    if (!file_exists(node_dir, path))
        return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND, "there is no template %s%s%s",
                            name, tag ? ":" : "", tag ? tag : "");
    if (tree_remove(node_dir, path, err) < 0 || file_sync(node_dir, parent, err) < 0)
        return error_pass(err);
    (void)unlinkat(node_dir, folder, AT_REMOVEDIR);
    return 0;
}

static void expire_in(int dir, const char *path, int depth)
{
    auto_dir DIR *listing = folder_list(dir, path);
    struct stat status;

    for (const char *name; (name = folder_next(listing));) {
        if (depth)
            expire_in(dirfd(listing), name, depth - 1);
        else if (*name == '@' && fstatat(dirfd(listing), name, &status, 0) == 0 &&
                 clock_wall_ms() / 1000 - status.st_mtime > RETIREMENT_S)
            (void)unlinkat(dirfd(listing), name, 0);
    }
}

void catalog_expire(int node_dir)
{
    expire_in(node_dir, "templates", 2);
}

static int compare_templates(const struct template *a, const struct template *b)
{
    int by_name = strcmp(a->name, b->name);

    return by_name ? by_name : strcmp(a->tag, b->tag);
}

/* Equal ones keep their order, so a tagged release stays ahead of a retired one. */
static void insert_in_order(struct arena *arena, struct template_list *templates,
                            const struct template *template)
{
    struct template *place = LIST_ADD(arena, templates, *template);

    for (; place > templates->items && compare_templates(place - 1, template) > 0; place--)
        *place = place[-1];
    *place = *template;
}

/* Adds the releases of one name: those that have a tag, or else the retired ones. */
static int read_releases(int project_dir, const char *name, bool retired, struct arena *arena,
                         struct template_list *templates, struct error *err)
{
    auto_dir DIR *listing = folder_list(project_dir, name);

    for (const char *file; listing && (file = folder_next(listing));) {
        struct template template = {0};

        if (!text_equal(strrchr(file, '.'), ".json") || (*file == '@') != retired)
            continue;
        if (document_read(dirfd(listing), file, arena, template_target(&template), err) >= 0)
            insert_in_order(arena, templates, &template);
        else if (err->code != ENOENT)
            return error_wrap(err, "template %s", name);
    }
    return 0;
}

int catalog_templates(int node_dir, const char *project, struct arena *arena,
                      struct template_list *ret, struct error *err)
{
    auto_free char *path = text_format("templates/%s", project);
    struct template_list templates = {0};

    if (catalog_check_name("project", project, err) < 0)
        return error_pass(err);

    auto_dir DIR *listing = folder_list(node_dir, path);
    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", path);
    for (const char *name; listing && (name = folder_next(listing));) {
        if (read_releases(dirfd(listing), name, false, arena, &templates, err) < 0)
            return error_pass(err);
    }
    /* Every project has the default template, unless it has one of that name. */
    if (!(listing && file_exists(dirfd(listing), DEFAULT_TEMPLATE)) &&
        read_releases(node_dir, "templates/" DEFAULT_PROJECT "/" DEFAULT_TEMPLATE, false, arena,
                      &templates, err) < 0)
        return error_pass(err);
    *ret = templates;
    return 0;
}

/* The name that word stands for, or NULL. A name wins over an alias. */
static const char *resolve_name(struct template_list templates, const char *word)
{
    const char *aliased = NULL;

    FOR_EACH (template, templates) {
        if (text_equal(template->name, word))
            return template->name;
        if (!aliased && text_list_has(template->aliases, word))
            aliased = template->name;
    }
    return aliased;
}

/* release is empty, ":TAG" or "@sha256:PREFIX". */
static bool is_release(const struct template *template, const char *release)
{
    if (release[0] != '@')
        return text_equal(template->tag, *release ? release + 1 : DEFAULT_TAG);
    return strlen(release + 1) > strlen(DIGEST_SCHEME) &&
           text_starts_with(template->digest, release + 1);
}

static int refuse_name(struct template_list templates, const char *word, struct error *err)
{
    auto_buffer struct buffer known = {0};

    if (!templates.count)
        return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                            "there are no templates yet; run berth setup");
    FOR_EACH (template, templates)
        buffer_printf(&known, "%s%s:%s", known.len ? ", " : "", template->name, template->tag);
    return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                        "there is no template \"%.*s\"; choose from %s", CATALOG_NAME_LIMIT, word,
                        buffer_text(&known));
}

/* If word is a name, this reads only its folder, so that a create costs the same however many
 * templates there are. Otherwise word may be an alias, and all are read. */
static int read_candidates(int node_dir, const char *project, const char *word, bool with_retired,
                           struct arena *arena, struct template_list *into, struct error *err)
{
    auto_free char *path = text_format("templates/%s/%s", project, word);

    if (catalog_check_name("project", project, err) == 0 &&
        catalog_check_name("name", word, err) == 0 &&
        (read_releases(node_dir, path, false, arena, into, err) < 0 ||
         (with_retired && read_releases(node_dir, path, true, arena, into, err) < 0)))
        return error_pass(err);
    return into->count ? 0 : catalog_templates(node_dir, project, arena, into, err);
}

int catalog_find_template(int node_dir, const char *project, const char *reference,
                          struct arena *arena, struct template *ret, struct error *err)
{
    const char *release = reference + strcspn(reference, ":@");
    auto_free char *word = bytes_to_text(bytes_of(reference, release - reference));
    auto_arena struct arena scratch = {0};
    struct template_list templates = {0};

    if (read_candidates(node_dir, project, word, *release == '@', &scratch, &templates, err) < 0)
        return error_pass(err);

    const char *name = resolve_name(templates, word);
    if (!name)
        return refuse_name(templates, word, err);
    FOR_EACH (template, templates) {
        if (text_equal(template->name, name) && is_release(template, release)) {
            *ret = template_clone(template, arena);
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_TEMPLATE_RELEASE_NOT_FOUND,
                        "template %s has no release \"%.*s\"", name, CATALOG_NAME_LIMIT,
                        *release ? release + 1 : DEFAULT_TAG);
}
