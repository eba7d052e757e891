/* Templates and their tags. A template's id is its name, and E2B's tag "default" is "latest". */
#include "lib/image/catalog.h"
#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"
#include "server/api/jobs.h"
#include "server/api/native/views.h"
#include "server/control/resources/snapshots.h"

#define E2B_DEFAULT_TAG "default"
#define TAG_LIMIT 64

static const char *own_tag(const char *tag)
{
    return text_equal(tag, E2B_DEFAULT_TAG) ? DEFAULT_TAG : tag;
}

char *e2b_template_reference(const char *text)
{
    /* What stands before a slash is a team's name. */
    const char *name = strrchr(text, '/') ? strrchr(text, '/') + 1 : text,
               *colon = strchr(name, ':');

    return colon ? text_format("%.*s:%s", (int)(colon - name), name, own_tag(colon + 1))
                 : text_copy(name);
}

/* The SDKs want a UUID, so the digest's first digits are spelled as one. */
static json_t *build_id(const json_t *template)
{
    auto_free char *digits =
        text_format("%.32s", strchrnul(json_get_text(template, "digest", ":"), ':') + 1);
    struct uuid id = {0};

    (void)uuid_parse_plain(digits, &id);
    return json_string(id.text);
}

int e2b_list_templates(struct api_request *request, struct error *err)
{
    const struct config *config = request->server->options->config;
    auto_json json_t *templates = NULL;
    const char *last = NULL;
    json_t *template;
    size_t index;

    if (control_list_templates(request->control, &request->caller, &templates, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    json_array_foreach (templates, index, template) {
        const char *name = json_get_text(template, "name", "");
        const json_t *size = json_object_get(template, "resources");
        auto_json json_t *built = view_time(json_get_integer(template, "created_at_ms", 0));

        if (!text_equal(name, last))
            json_array_append_new(
                views,
                json_pack("{ss so sI sI sI sb s[s] s[s] sO sO sn sn si si ss ss}", "templateID",
                          name, "buildID", build_id(template), "cpuCount",
                          (json_int_t)json_get_integer(size, "vcpus", config->cpus), "memoryMB",
                          (json_int_t)json_get_integer(size, "memory_mib", config->memory_mib),
                          "diskSizeMB",
                          (json_int_t)json_get_integer(size, "disk_mib", config->disk_mib),
                          "public", false, "aliases", name, "names", name, "createdAt", built,
                          "updatedAt", built, "createdBy", "lastSpawnedAt", "spawnCount", 0,
                          "buildCount", 1, "envdVersion", ENVD_VERSION, "buildStatus", "ready"));
        last = name;
    }
    return reply_json(request, 200, views);
}

/* The releases of the template that the path names. */
static int find_releases(struct api_request *request, json_t **ret, struct error *err)
{
    auto_free char *given = e2b_parameter(request, 0), *name = e2b_template_reference(given);
    auto_json json_t *templates = NULL;

    if (control_list_templates(request->control, &request->caller, &templates, err) < 0)
        return error_pass(err);
    name[strcspn(name, ":")] = '\0';
    for (size_t i = json_array_size(templates); i--;) {
        if (!text_equal(json_get_text(json_array_get(templates, i), "name", NULL), name))
            json_array_remove(templates, i);
    }
    if (!json_array_size(templates))
        return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND, "there is no template %.128s",
                            name);
    *ret = take_pointer(templates);
    return 0;
}

int e2b_find_alias(struct api_request *request, struct error *err)
{
    auto_json json_t *releases = NULL;

    if (find_releases(request, &releases, err) < 0)
        return error_pass(err);
    return reply_json(request, 200,
                      json_pack("{sO sb}", "templateID",
                                json_object_get(json_array_get(releases, 0), "name"), "public",
                                false));
}

int e2b_list_tags(struct api_request *request, struct error *err)
{
    auto_json json_t *releases = NULL;

    if (find_releases(request, &releases, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    for (size_t i = 0; i < json_array_size(releases); i++) {
        const json_t *release = json_array_get(releases, i);
        const char *tag = json_get_text(release, "tag", "");

        json_array_append_new(views,
                              json_pack("{ss so so}", "tag",
                                        text_equal(tag, DEFAULT_TAG) ? E2B_DEFAULT_TAG : tag,
                                        "buildID", build_id(release), "createdAt",
                                        view_time(json_get_integer(release, "created_at_ms", 0))));
    }
    return reply_json(request, 200, views);
}

int e2b_delete_template(struct api_request *request, struct error *err)
{
    auto_free char *given = e2b_parameter(request, 0), *name = e2b_template_reference(given);
    struct uuid snapshot;
    int found = e2b_find_snapshot(request, given, &snapshot, err);

    char *tag = name;
    (void)strsep(&tag, ":");
    if (found < 0 ||
        (found
             ? control_delete_snapshot(request->control, &request->caller, snapshot.text, NULL, err)
             : control_delete_template(request->control, &request->caller, name, tag, err)) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

json_t *e2b_read_tags(struct input *input)
{
    json_t *tags = input_array(input, "tags", 0, TAG_LIMIT);

    for (size_t i = 0; i < json_array_size(tags); i++) {
        const char *tag = json_string_value(json_array_get(tags, i));

        if (!tag || catalog_check_name("tag", tag, &(struct error){0}) < 0)
            input_reject_shape(input, "tags", "an array of names of letters, digits and ._-");
    }
    return tags;
}

int e2b_tag(struct job job, const json_t *template, const json_t *tags, struct error *err)
{
    job.wishes = NULL;
    for (size_t i = 0; i < json_array_size(tags); i++) {
        auto_free char *name = text_format("%s:%s", json_get_text(template, "name", ""),
                                           own_tag(json_string_value(json_array_get(tags, i))));
        auto_json json_t *copy = json_deep_copy(template);

        job.name = name;
        if (job_publish(&job, copy, NULL, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_tags(void *context, json_t **ret, struct error *err)
{
    struct api_request *request = context;
    struct input input = input_of(request->body, err);
    const char *target = input_text(&input, "target", 1, KIB);
    auto_free char *reference = e2b_template_reference(target ? target : "");
    json_t *tags = e2b_read_tags(&input);
    auto_json json_t *template = NULL;
    struct job job = job_for(request);

    input_require(&input, "target");
    input_require(&input, "tags");
    auto_fd int hold = input_result(&input) < 0 ? -1 : job_begin(&job, err);
    if (hold < 0 ||
        control_find_template(request->control, &request->caller, reference, &template, err) < 0 ||
        e2b_tag(job, template, tags, err) < 0)
        return error_pass(err);
    *ret = json_pack("{so sO}", "buildID", build_id(template), "tags", tags);
    return 0;
}

int e2b_add_tags(struct api_request *request, struct error *err)
{
    return e2b_reply_once(request, 201, add_tags, err);
}

int e2b_delete_tags(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *given = input_text(&input, "name", 1, KIB);
    auto_free char *name = e2b_template_reference(given ? given : "");
    json_t *tags = e2b_read_tags(&input);

    input_require(&input, "name");
    if (input_result(&input) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        if (control_delete_template(request->control, &request->caller, name,
                                    own_tag(json_string_value(json_array_get(tags, i))), err) < 0)
            return error_pass(err);
    }
    return e2b_no_content(request);
}
