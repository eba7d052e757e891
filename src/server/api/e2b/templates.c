#include "server/api/e2b/templates.h"

#include "protocol/e2b/sandbox_views.h"
#include "protocol/e2b/templates.h"
#include "server/api/e2b/snapshots.h"
#include "server/api/jobs.h"
#include "server/builder/publish.h"
#include "server/control/resources/snapshots.h"

static const char *own_tag(const char *tag)
{
    return text_equal(tag, E2B_DEFAULT_TAG) ? DEFAULT_TAG : tag;
}

char *e2b_template_reference(const char *text, struct arena *arena)
{
    const char *name = strrchr(text, '/') ? strrchr(text, '/') + 1 : text,
               *colon = strchr(name, ':');

    return colon ? arena_format(arena, "%.*s:%s", (int)(colon - name), name, own_tag(colon + 1))
                 : arena_format(arena, "%s", name);
}

/* The SDKs want a UUID, so the digest's first digits are spelled as one. */
static struct uuid build_id(const struct template *template)
{
    const char *colon = strchr(template->digest, ':');
    auto_free char *digits = text_format("%.32s", colon ? colon + 1 : "");
    struct uuid id = {0};

    (void)uuid_parse_plain(digits, &id);
    return id;
}

int e2b_list_templates(struct api_request *request, struct error *err)
{
    const struct config *config = request->server->options->config;
    struct sandbox_size usual = {config->cpus, config->memory_mib, config->disk_mib};
    struct template_list templates = {0};
    struct e2b_template_list views = {0};
    const char *last = NULL;

    if (control_list_templates(request->control, &request->caller, &request->arena, &templates,
                               err) < 0)
        return error_pass(err);
    /* A name's first release stands for all. */
    FOR_EACH (template, templates) {
        struct sandbox_size size = sandbox_size_or(template->resources, usual);

        if (text_equal(template->name, last))
            continue;
        last = template->name;
        LIST_ADD(&request->arena, &views,
                 {.template_id = template->name,
                  .build_id = build_id(template),
                  .vcpus = size.vcpus,
                  .memory_mib = size.memory_mib,
                  .disk_mib = size.disk_mib,
                  .aliases = {&template->name, 1},
                  .names = {&template->name, 1},
                  .created_at_ms = template->created_at_ms,
                  .updated_at_ms = template->created_at_ms,
                  .build_count = 1,
                  .envd_version = ENVD_VERSION,
                  .build_status = "ready"});
    }
    return reply_message(request, 200, e2b_template_list_message(&views));
}

/* Adds the releases of the template that the path names, and gives its name. NULL after a failure.
 */
static const char *find_releases(struct api_request *request, struct template_list *into,
                                 struct error *err)
{
    char *name = e2b_template_reference(e2b_parameter(request, 0), &request->arena);
    struct template_list all = {0};

    if (control_list_templates(request->control, &request->caller, &request->arena, &all, err) < 0)
        return NULL;
    name[strcspn(name, ":")] = '\0';
    FOR_EACH (template, all) {
        if (text_equal(template->name, name))
            LIST_ADD(&request->arena, into, *template);
    }
    if (into->count)
        return name;
    (void)error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND, "there is no template %.128s", name);
    return NULL;
}

int e2b_find_alias(struct api_request *request, struct error *err)
{
    struct template_list releases = {0};
    struct e2b_alias_view view = {find_releases(request, &releases, err)};

    if (!view.template_id)
        return error_pass(err);
    return reply_message(request, 200, e2b_alias_view_message(&view));
}

int e2b_list_tags(struct api_request *request, struct error *err)
{
    struct template_list releases = {0};
    struct e2b_tag_list views = {0};

    if (!find_releases(request, &releases, err))
        return error_pass(err);
    FOR_EACH (release, releases)
        LIST_ADD(&request->arena, &views,
                 {text_equal(release->tag, DEFAULT_TAG) ? E2B_DEFAULT_TAG : release->tag,
                  build_id(release), release->created_at_ms});
    return reply_message(request, 200, e2b_tag_list_message(&views));
}

int e2b_delete_template(struct api_request *request, struct error *err)
{
    const char *given = e2b_parameter(request, 0);
    char *tag = e2b_template_reference(given, &request->arena);
    const char *name = strsep(&tag, ":");
    struct uuid snapshot;
    int found = e2b_find_snapshot(request, given, &snapshot, err);

    if (found < 0 ||
        (found
             ? control_delete_snapshot(request->control, &request->caller, snapshot.text, NULL, err)
             : control_delete_template(request->control, &request->caller, name, tag, err)) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}

int e2b_tag(struct job job, const struct template *template, struct text_list tags,
            struct error *err)
{
    job.wishes = (struct template_wishes){0};
    FOR_EACH (tag, tags) {
        auto_free char *name = text_format("%s:%s", template->name, own_tag(*tag));

        job.name = name;
        if (job_publish(&job, template, (struct text_map){0}, NULL, NULL, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_tags(struct api_request *request, void *result, struct error *err)
{
    struct arena *arena = &request->arena;
    struct e2b_add_tags_body body = {0};
    struct template template = {0};
    struct job job = job_for(request);

    if (request_decode(request, e2b_add_tags_body_target(&body), err) < 0)
        return error_pass(err);

    auto_fd int hold = job_begin(&job, err);
    if (hold < 0 ||
        control_find_template(request->control, &request->caller,
                              e2b_template_reference(body.target, arena), arena, &template,
                              err) < 0 ||
        e2b_tag(job, &template, body.tags, err) < 0)
        return error_pass(err);
    *(struct e2b_tags_added *)result = (struct e2b_tags_added){build_id(&template), body.tags};
    return 0;
}

int e2b_add_tags(struct api_request *request, struct error *err)
{
    struct e2b_tags_added added = {0};

    return e2b_reply_once(request, 201, add_tags, e2b_tags_added_target(&added), err);
}

int e2b_delete_tags(struct api_request *request, struct error *err)
{
    struct e2b_delete_tags_body body = {0};

    if (request_decode(request, e2b_delete_tags_body_target(&body), err) < 0)
        return error_pass(err);

    const char *name = e2b_template_reference(body.name, &request->arena);
    FOR_EACH (tag, body.tags) {
        if (control_delete_template(request->control, &request->caller, name, own_tag(*tag), err) <
            0)
            return error_pass(err);
    }
    return e2b_no_content(request);
}
