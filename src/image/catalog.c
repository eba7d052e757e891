#include "image/catalog.h"

#define CATALOG_FORMAT 1
#define NAME_LIMIT 128
#define DIGEST_SCHEME "sha256:"

int catalog_kernel(int node_dir, json_t **ret, struct error *err)
{
    int result = json_read_file(node_dir, "kernel.json", CATALOG_FORMAT, ret, err);

    if (result == -ENOENT)
        return error_refuse(err, ENOPKG, "not_set_up",
                            "there is no guest kernel yet; run berth setup");
    return result;
}

int catalog_set_kernel(int node_dir, json_t *kernel, struct error *err)
{
    json_object_set_new(kernel, "format", json_integer(CATALOG_FORMAT));
    return json_write_file(node_dir, "kernel.json", kernel, SURVIVES_POWER_CUT, err);
}

/* Projects, names and tags each become one step of a path. */
static int check_name(const char *kind, const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (!length || length > NAME_LIMIT || name[0] == '.' || strchr(name, '/'))
        return error_say(err, EINVAL, "a %s has 1 to %d characters, no slash and no dot in front",
                         kind, NAME_LIMIT);
    return 0;
}

static json_t *template_digest(const json_t *template)
{
    static const char *const parts[] = {"image", "env", "user", "workdir"};
    auto_json json_t *content = json_object();
    char digest[DIGEST_SIZE];

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_object_set(content, parts[i], json_object_get(template, parts[i]));
    auto_free char *text = json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
    digest_of(bytes_of_text(text), digest);
    return json_sprintf(DIGEST_SCHEME "%s", digest);
}

int catalog_add_template(int node_dir, const char *project, json_t *template, struct error *err)
{
    const char *name = json_get_text(template, "name", "");
    const char *tag = json_get_text(template, "tag", "");
    auto_free char *image = text_format("assets/%s", json_get_text(template, "image", "none"));
    auto_free char *path = text_format("templates/%s/%s", project, name);
    auto_free char *file = text_format("%s.json", tag);
    struct stat status;

    if (check_name("project", project, err) < 0 || check_name("template name", name, err) < 0 ||
        check_name("tag", tag, err) < 0)
        return error_pass(err);
    if (fstatat(node_dir, image, &status, 0) < 0)
        return error_set(err, errno, "find the image of template %s", name);

    json_object_set_new(template, "format", json_integer(CATALOG_FORMAT));
    json_object_set_new(template, "digest", template_digest(template));
    json_object_set_new(template, "size_bytes", json_integer(status.st_size));
    json_object_set_new(template, "created_at_ms", json_integer(clock_wall_ms()));

    auto_fd int folder = folder_make(node_dir, path, 0700, err);
    if (folder < 0)
        return error_pass(err);
    return json_write_file(folder, file, template, SURVIVES_POWER_CUT, err);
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

static int read_tags(int project_dir, const char *name, json_t *templates, struct error *err)
{
    auto_dir DIR *listing = folder_list(project_dir, name);

    for (const char *file; listing && (file = folder_next(listing));) {
        auto_json json_t *template = NULL;

        if (!text_equal(strrchr(file, '.'), ".json"))
            continue;
        if (json_read_file(dirfd(listing), file, CATALOG_FORMAT, &template, err) < 0)
            return error_wrap(err, "template %s", name);
        insert_in_order(templates, template);
    }
    return 0;
}

int catalog_templates(int node_dir, const char *project, json_t **ret, struct error *err)
{
    auto_free char *path = text_format("templates/%s", project);
    auto_json json_t *templates = json_array();

    if (check_name("project", project, err) < 0)
        return error_pass(err);

    auto_dir DIR *listing = folder_list(node_dir, path);
    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", path);
    for (const char *name; listing && (name = folder_next(listing));) {
        if (read_tags(dirfd(listing), name, templates, err) < 0)
            return error_pass(err);
    }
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
        return error_refuse(err, ENOENT, "template_not_found",
                            "there are no templates yet; run berth setup");
    json_array_foreach (templates, i, template)
        buffer_printf(&known, "%s%s:%s", i ? ", " : "", json_get_text(template, "name", ""),
                      json_get_text(template, "tag", ""));
    return error_refuse(err, ENOENT, "template_not_found",
                        "there is no template \"%.*s\"; choose from %s", NAME_LIMIT, word,
                        buffer_text(&known));
}

int catalog_find_template(int node_dir, const char *project, const char *reference, json_t **ret,
                          struct error *err)
{
    const char *release = reference + strcspn(reference, ":@");
    auto_free char *word = bytes_to_text(bytes_of(reference, release - reference));
    auto_json json_t *templates = NULL;
    json_t *template;
    size_t i;

    if (catalog_templates(node_dir, project, &templates, err) < 0)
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
    return error_refuse(err, ENOENT, "template_release_not_found",
                        "template %s has no release \"%.*s\"", name, NAME_LIMIT,
                        *release ? release + 1 : DEFAULT_TAG);
}
