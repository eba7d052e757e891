/* The catalog of templates. */
#include "server/control/resources/templates.h"

#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/handlers.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

json_t *view_variant(const json_t *release)
{
    const json_t *resources = json_object_get(release, "resources");
    const json_t *start = json_object_get(release, "start");

    return json_pack("{so ss sn ss so sI sO? s{sO? sO? sO?} sO? sO?}", "reference",
                     json_sprintf("%s:%s", json_get_text(release, "name", ""),
                                  json_get_text(release, "tag", "")),
                     "content_hash", json_get_text(release, "digest", ""), "runtime", "arch",
                     "x86_64", "built_at", view_time(json_get_integer(release, "created_at_ms", 0)),
                     "artifact_size_bytes", (json_int_t)json_get_integer(release, "size_bytes", 0),
                     "source", json_object_get(release, "source"), "resources", "vcpu",
                     json_object_get(resources, "vcpus"), "memory_mib",
                     json_object_get(resources, "memory_mib"), "disk_mib",
                     json_object_get(resources, "disk_mib"), "start",
                     json_object_get(start, "argv"), "ready", json_object_get(start, "ready"));
}

/* The catalog has a document for each tag; SPACE has one for each name. */
static json_t *view_template(const json_t *releases, const char *name)
{
    json_t *variants = json_array(), *aliases = json_array(), *release;
    int64_t oldest = INT64_MAX, newest = 0;
    size_t index;

    json_array_foreach (releases, index, release) {
        int64_t created = json_get_integer(release, "created_at_ms", 0);

        if (!text_equal(json_get_text(release, "name", NULL), name))
            continue;
        json_array_append_new(variants, view_variant(release));
        if (!json_array_size(aliases))
            (void)json_array_extend(aliases, json_object_get(release, "aliases"));
        oldest = created < oldest ? created : oldest;
        newest = created > newest ? created : newest;
    }
    return json_pack("{s:s, s:o, s:n, s:o, s:o, s:o}", "name", name, "aliases", aliases,
                     "description", "created_at", view_time(oldest), "updated_at",
                     view_time(newest), "variants", variants);
}

static bool is_hex(const char *text)
{
    return *text && strlen(text) <= 512 && !text[strspn(text, DIGITS "abcdef")];
}

static char *position_of(const char *name)
{
    char *position = alloc_zeroed(2 * strlen(name) + 1);

    bytes_to_hex(bytes_of_text(name), position);
    return position;
}

int native_list_templates(struct api_request *request, struct error *err)
{
    auto_json json_t *releases = NULL;
    struct page_request page;

    if (page_parse(&request->http->target, "templates", is_hex, &page, err) < 0 ||
        control_list_templates(request->control, &request->caller, &releases, err) < 0)
        return error_pass(err);

    auto_free char *last = text_copy(page.after ? page.after : "");
    json_t *items = json_array(), *release;
    size_t index;
    json_array_foreach (releases, index, release) {
        const char *name = json_get_text(release, "name", "");
        auto_free char *position = position_of(name);

        if (strcmp(position, last) <= 0)
            continue;
        if (json_array_size(items) == page.limit)
            return page_reply(request, &page, items, last);
        json_array_append_new(items, view_template(releases, name));
        free(last);
        last = take_pointer(position);
    }
    return page_reply(request, &page, items, NULL);
}

static bool goes_by(const json_t *release, const char *name)
{
    json_t *alias;
    size_t index;

    json_array_foreach (json_object_get(release, "aliases"), index, alias)
        if (text_equal(json_string_value(alias), name))
            return true;
    return text_equal(json_get_text(release, "name", NULL), name);
}

int native_get_template(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    auto_json json_t *releases = NULL;
    json_t *release;
    size_t index;

    if (control_list_templates(request->control, &request->caller, &releases, err) < 0)
        return error_pass(err);
    json_array_foreach (releases, index, release)
        if (goes_by(release, name))
            return reply_json(request, 200,
                              view_template(releases, json_get_text(release, "name", "")));
    return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                        "no template is named %.255s; GET /v1/templates lists them", name);
}

int native_delete_template(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    const char *tag;

    if (query_text(&request->http->target, "tag", &tag, err) < 0 ||
        control_delete_template(request->control, &request->caller, name, tag, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_pack("{s:b}", "ok", true));
}
