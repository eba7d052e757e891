#include "lib/image/catalog.h"

#include "protocol/reasons.h"

#define CATALOG_FORMAT 1
#define RETIREMENT_S 3600

int catalog_kernel(int node_dir, json_t **ret, struct error *err)
{
    int result = json_read_file(node_dir, "kernel.json", CATALOG_FORMAT, ret, err);

    if (result == -ENOENT)
        return error_refuse(err, ENOPKG, REASON_NOT_SET_UP,
                            "there is no guest kernel yet; run berth setup");
    return result;
}

int catalog_set_kernel(int node_dir, json_t *kernel, struct error *err)
{
    json_object_set_new(kernel, "format", json_integer(CATALOG_FORMAT));
    return json_write_file(node_dir, "kernel.json", kernel, SURVIVES_POWER_CUT, err);
}

int catalog_check_images(const json_t *template, struct error *err)
{
    const json_t *under = json_object_get(template, "under");

    if (!digest_is_valid(json_get_text(template, "image", NULL)) ||
        (under && !digest_is_valid(json_string_value(under))))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "image and under must each be 64 lower-case hex digits");
    return 0;
}

static json_t *template_digest(const json_t *template)
{
    static const char *const parts[] = {"image",   "under", "env",      "user",
                                        "workdir", "start", "resources"};
    auto_json json_t *content = json_object();
    char digest[DIGEST_SIZE];

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_object_set(content, parts[i], json_object_get(template, parts[i]));
    auto_free char *text = json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
    digest_of(bytes_of_text(text), digest);
    return json_sprintf(DIGEST_SCHEME "%s", digest);
}

/* NULL if there is none. */
static json_t *read_tag(int node_dir, const char *project, const json_t *template)
{
    auto_free char *path =
        text_format("templates/%s/%s/%s.json", project, json_get_text(template, "name", ""),
                    json_get_text(template, "tag", ""));
    json_t *stored = NULL;
    struct error ignored;

    (void)json_read_file(node_dir, path, CATALOG_FORMAT, &stored, &ignored);
    return stored;
}

static bool is_same_release(const json_t *one, const json_t *other)
{
    return json_equal(json_object_get(one, "digest"), json_object_get(other, "digest"));
}

int catalog_complete_template(int node_dir, const char *project, json_t *template,
                              struct error *err)
{
    static const char *const images[] = {"image", "under"};
    const char *name = json_get_text(template, "name", "");
    int64_t size = 0;

    if (catalog_check_name("project", project, err) < 0 ||
        catalog_check_name("name", name, err) < 0 ||
        catalog_check_name("tag", json_get_text(template, "tag", ""), err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(images) && (!i || json_object_get(template, images[i])); i++) {
        auto_free char *path = text_format("assets/%s", json_get_text(template, images[i], "none"));
        struct stat status;

        if (fstatat(node_dir, path, &status, 0) < 0)
            return error_set(err, errno, "find the image of template %s", name);
        size += status.st_size;
    }
    json_object_set_new(template, "format", json_integer(CATALOG_FORMAT));
    json_object_set_new(template, "digest", template_digest(template));
    json_object_set_new(template, "size_bytes", json_integer(size));

    auto_json json_t *earlier = read_tag(node_dir, project, template);
    auto_json json_t *defaults =
        json_pack("{sO* sI}", "aliases", json_object_get(earlier, "aliases"), "created_at_ms",
                  (json_int_t)(is_same_release(earlier, template)
                                   ? json_get_integer(earlier, "created_at_ms", 0)
                                   : clock_wall_ms()));
    return json_object_update_missing(template, defaults);
}

int catalog_add_template(int node_dir, const char *project, json_t *template, struct error *err)
{
    auto_free char *path =
        text_format("templates/%s/%s", project, json_get_text(template, "name", ""));
    auto_free char *file = text_format("%s.json", json_get_text(template, "tag", ""));

    if (catalog_complete_template(node_dir, project, template, err) < 0)
        return error_pass(err);
    auto_fd int folder = folder_make(node_dir, path, 0700, err);
    if (folder < 0)
        return error_pass(err);

    /* A create that was accepted a moment ago names the earlier release by its digest. */
    auto_json json_t *earlier = read_tag(node_dir, project, template);
    if (earlier && !is_same_release(earlier, template)) {
        auto_free char *retired = text_format("@%s.json", json_get_text(earlier, "digest", ""));
        if (json_write_file(folder, retired, earlier, SURVIVES_POWER_CUT, err) < 0)
            return error_pass(err);
    }
    return json_write_file(folder, file, template, SURVIVES_POWER_CUT, err);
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

static int compare_templates(const json_t *a, const json_t *b)
{
    int by_name = strcmp(json_get_text(a, "name", ""), json_get_text(b, "name", ""));

    return by_name ? by_name : strcmp(json_get_text(a, "tag", ""), json_get_text(b, "tag", ""));
}

static void insert_in_order(json_t *templates, json_t *template)
{
    size_t place = json_array_size(templates);

    while (place && compare_templates(json_array_get(templates, place - 1), template) > 0)
        place--;
    json_array_insert(templates, place, template);
}

static int read_tags(int project_dir, const char *name, bool retired, json_t *templates,
                     struct error *err)
{
    auto_dir DIR *listing = folder_list(project_dir, name);

    for (const char *file; listing && (file = folder_next(listing));) {
        auto_json json_t *template = NULL;

        if (!text_equal(strrchr(file, '.'), ".json") || (*file == '@') != retired)
            continue;
        if (json_read_file(dirfd(listing), file, CATALOG_FORMAT, &template, err) >= 0)
            insert_in_order(templates, template);
        else if (err->code != ENOENT)
            return error_wrap(err, "template %s", name);
    }
    return 0;
}

int catalog_templates(int node_dir, const char *project, json_t **ret, struct error *err)
{
    auto_free char *path = text_format("templates/%s", project);
    auto_json json_t *templates = json_array();

    if (catalog_check_name("project", project, err) < 0)
        return error_pass(err);

    auto_dir DIR *listing = folder_list(node_dir, path);
    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", path);
    for (const char *name; listing && (name = folder_next(listing));) {
        if (read_tags(dirfd(listing), name, false, templates, err) < 0)
            return error_pass(err);
    }
    /* Every project has the default template, unless it has one of that name. */
    if (!(listing && file_exists(dirfd(listing), DEFAULT_TEMPLATE)) &&
        read_tags(node_dir, "templates/" DEFAULT_PROJECT "/" DEFAULT_TEMPLATE, false, templates,
                  err) < 0)
        return error_pass(err);
    *ret = take_pointer(templates);
    return 0;
}

/* The name that word stands for, or NULL. A name wins over an alias. */
static const char *resolve_name(const json_t *templates, const char *word)
{
    const char *aliased = NULL;
    const json_t *template, *alias;
    size_t i, j;

    json_array_foreach (templates, i, template) {
        const char *name = json_get_text(template, "name", NULL);

        if (text_equal(name, word))
            return name;
        json_array_foreach (json_object_get(template, "aliases"), j, alias) {
            if (!aliased && text_equal(json_string_value(alias), word))
                aliased = name;
        }
    }
    return aliased;
}

/* release is empty, ":TAG" or "@sha256:PREFIX". */
static bool is_release(const json_t *template, const char *release)
{
    if (release[0] != '@')
        return text_equal(json_get_text(template, "tag", NULL),
                          *release ? release + 1 : DEFAULT_TAG);
    return strlen(release + 1) > strlen(DIGEST_SCHEME) &&
           text_starts_with(json_get_text(template, "digest", ""), release + 1);
}

static int refuse_name(const json_t *templates, const char *word, struct error *err)
{
    auto_buffer struct buffer known = {0};
    const json_t *template;
    size_t i;

    if (!json_array_size(templates))
        return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                            "there are no templates yet; run berth setup");
    json_array_foreach (templates, i, template)
        buffer_printf(&known, "%s%s:%s", i ? ", " : "", json_get_text(template, "name", ""),
                      json_get_text(template, "tag", ""));
    return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                        "there is no template \"%.*s\"; choose from %s", CATALOG_NAME_LIMIT, word,
                        buffer_text(&known));
}

/* A name's own folder is enough, so a create costs the same however many templates there are. */
static int read_candidates(int node_dir, const char *project, const char *word, bool with_retired,
                           json_t **ret, struct error *err)
{
    auto_free char *path = text_format("templates/%s/%s", project, word);
    auto_json json_t *templates = json_array();

    if (catalog_check_name("project", project, err) == 0 &&
        catalog_check_name("name", word, err) == 0 &&
        (read_tags(node_dir, path, false, templates, err) < 0 ||
         (with_retired && read_tags(node_dir, path, true, templates, err) < 0)))
        return error_pass(err);
    if (!json_array_size(templates))
        return catalog_templates(node_dir, project, ret, err);
    *ret = take_pointer(templates);
    return 0;
}

int catalog_find_template(int node_dir, const char *project, const char *reference, json_t **ret,
                          struct error *err)
{
    const char *release = reference + strcspn(reference, ":@");
    auto_free char *word = bytes_to_text(bytes_of(reference, release - reference));
    auto_json json_t *templates = NULL;
    json_t *template;
    size_t i;

    if (read_candidates(node_dir, project, word, *release == '@', &templates, err) < 0)
        return error_pass(err);

    const char *name = resolve_name(templates, word);
    if (!name)
        return refuse_name(templates, word, err);
    json_array_foreach (templates, i, template) {
        if (text_equal(json_get_text(template, "name", NULL), name) &&
            is_release(template, release)) {
            *ret = json_incref(template);
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_TEMPLATE_RELEASE_NOT_FOUND,
                        "template %s has no release \"%.*s\"", name, CATALOG_NAME_LIMIT,
                        *release ? release + 1 : DEFAULT_TAG);
}
