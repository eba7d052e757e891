/* The catalog of templates. */
#include "server/control/resources/templates.h"
#include "server/api/native/paging.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

/* The catalog has a template for each tag, where SPACE has one for each name. */
static struct template_view view_template(struct template_list releases, const char *name,
                                          struct arena *arena)
{
    struct template_view view = {.name = name, .created_at_ms = INT64_MAX};

    FOR_EACH (release, releases) {
        if (!text_equal(release->name, name))
            continue;
        LIST_ADD(arena, &view.variants, view_variant(release, arena));
        if (!view.aliases.count)
            view.aliases = release->aliases;
        if (release->created_at_ms < view.created_at_ms)
            view.created_at_ms = release->created_at_ms;
        if (release->created_at_ms > view.updated_at_ms)
            view.updated_at_ms = release->created_at_ms;
    }
    return view;
}

static bool is_hex(const char *text)
{
    return *text && strlen(text) <= 512 && !text[strspn(text, DIGITS "abcdef")];
}

static const char *position_of(const char *name, struct arena *arena)
{
    char *position = arena_alloc(arena, 2 * strlen(name) + 1);

    bytes_to_hex(bytes_of_text(name), position);
    return position;
}

static int list_templates(struct api_request *request, struct error *err)
{
    struct template_list releases = {0};
    struct template_view_page view = {0};
    struct page_request page;

    if (page_parse(&request->http->target, "templates", is_hex, &page, err) < 0 ||
        control_list_templates(request->control, &request->caller, &request->arena, &releases,
                               err) < 0)
        return error_pass(err);

    const char *last = page.after ? page.after : "";
    FOR_EACH (release, releases) {
        const char *position = position_of(release->name, &request->arena);

        if (strcmp(position, last) <= 0)
            continue;
        if (view.data.count == page.limit) {
            view.next_cursor = page_cursor(&page, last, &request->arena);
            break;
        }
        LIST_ADD(&request->arena, &view.data,
                 view_template(releases, release->name, &request->arena));
        last = position;
    }
    return reply_message(request, 200, template_view_page_message(&view));
}

static int get_template(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    struct template_list releases = {0};

    if (control_list_templates(request->control, &request->caller, &request->arena, &releases,
                               err) < 0)
        return error_pass(err);
    FOR_EACH (release, releases) {
        if (text_equal(release->name, name) || text_list_has(release->aliases, name)) {
            struct template_view view = view_template(releases, release->name, &request->arena);

            return reply_message(request, 200, template_view_message(&view));
        }
    }
    return error_refuse(err, ENOENT, REASON_TEMPLATE_NOT_FOUND,
                        "no template is named %.255s; GET /v1/templates lists them", name);
}

static int delete_template(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    const char *tag;

    if (query_text(&request->http->target, "tag", &tag, err) < 0 ||
        control_delete_template(request->control, &request->caller, name, tag, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

const struct route native_template_routes[] = {
    {"GET", "/v1/templates", list_templates},
    {"GET", "/v1/templates/{name}", get_template},
    {"DELETE", "/v1/templates/{name}", delete_template},
    {NULL},
};
