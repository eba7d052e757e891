/* The server itself, and its templates. */
#include <sys/eventfd.h>

#include "api/input.h"
#include "api/space/handlers.h"
#include "api/space/openapi.h"
#include "api/space/paging.h"
#include "api/space/views.h"

int space_health(struct api_request *request, struct error *err)
{
    return reply_json(request, 200, json_pack("{s:b}", "ok", true));
}

int space_readiness(struct api_request *request, struct error *err)
{
    if (control_ready(request->control, err) < 0) {
        text_set(err->reason, sizeof(err->reason), "not_ready");
        return error_pass(err);
    }
    return space_health(request, err);
}

int space_openapi(struct api_request *request, struct error *err)
{
    http_reply(request->http, 200, "application/json", bytes_of_text(openapi_document));
    return 0;
}

int space_server_info(struct api_request *request, struct error *err)
{
    json_t *info = NULL;

    if (control_server_info(request->control, &info, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, info);
}

int space_shutdown(struct api_request *request, struct error *err)
{
    if (control_shutdown(request->control, err) < 0)
        return error_pass(err);
    request->http->keep_alive = false;
    (void)space_health(request, err);
    if (eventfd_write(request->server->stop_fd, 1) < 0)
        return error_set(err, errno, "stop the server");
    return 0;
}

static json_t *view_variant(const json_t *release)
{
    return json_pack("{s:o, s:s, s:n, s:s, s:o, s:I}", "reference",
                     json_sprintf("%s:%s", json_get_text(release, "name", ""),
                                  json_get_text(release, "tag", "")),
                     "content_hash", json_get_text(release, "digest", ""), "runtime", "arch",
                     "x86_64", "built_at", view_time(json_get_integer(release, "created_at_ms", 0)),
                     "artifact_size_bytes", (json_int_t)json_get_integer(release, "size_bytes", 0));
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

int space_list_templates(struct api_request *request, struct error *err)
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

int space_get_template(struct api_request *request, struct error *err)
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
    return error_refuse(err, ENOENT, "template_not_found",
                        "no template is named %.255s; GET /v1/templates lists them", name);
}
