#include "server/api/e2b/volumes.h"

#include "protocol/e2b/volumes.h"
#include "server/control/resources/volumes.h"

#define VOLUME_PURPOSE "volume"
/* E2B's volumes have no size, so each gets this one. Its file is sparse. */
#define VOLUME_MIB (16 * KIB)

/* name may be NULL. */
static struct e2b_volume_view view_volume(const char *id, const char *name, struct arena *arena)
{
    return (struct e2b_volume_view){arena_text(arena, uuid_plain(id).text),
                                    arena_text(arena, name ? name : id)};
}

static int reply_with_token(struct api_request *request, int status, const char *id,
                            const char *name)
{
    const struct caller *caller = &request->caller;
    struct e2b_volume_view view = view_volume(id, name, &request->arena);
    auto_free char *subject = text_format("%s %s", caller->project, id);
    char code[DERIVED_TOKEN_SIZE];

    control_derive_token(request->control, &caller->credential, VOLUME_PURPOSE, subject, code);
    view.token =
        caller->is_read_only ? "" : arena_format(&request->arena, "%s.%s", code, caller->project);
    return reply_message(request, status, e2b_volume_view_message(&view));
}

int e2b_check_volume_token(struct api_request *request, struct error *err)
{
    const char *id = e2b_parameter(request, 0);
    auto_free char *token = text_copy(request_bearer(request) ? request_bearer(request) : "");
    char *project = token;
    const char *code = strsep(&project, ".");

    (void)uuid_parse_plain(id, &request->object);
    auto_free char *subject = text_format("%s %s", project ? project : "", request->object.text);
    if (!project)
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED, "this call needs the volume's token");
    if (control_open_derived_token(request->control, VOLUME_PURPOSE, subject, code,
                                   &request->caller.credential, err) < 0)
        return error_pass(err);
    text_set(request->caller.project, sizeof(request->caller.project), project);
    return 0;
}

int e2b_resolve_mounts(struct api_request *request, struct e2b_mount_list mounts,
                       struct volume_mount_list *ret, struct error *err)
{
    struct volume_mount_list resolved = {arena_alloc(&request->arena, 0)};

    FOR_EACH (mount, mounts) {
        struct list_query query = {.ref = mount->name, .limit = 1};
        auto_volume_page struct volume_page page = {0};

        if (control_list_volumes(request->control, &request->caller, &query, &page, err) < 0)
            return error_pass(err);
        if (!page.count)
            return bad_value(err, "volumeMounts", "names %.128s, which is no volume", query.ref);
        LIST_ADD(&request->arena, &resolved, {.volume = page.items[0].id, .mount = mount->path});
    }
    *ret = resolved;
    return 0;
}

int e2b_create_volume(struct api_request *request, struct error *err)
{
    struct e2b_volume_body body = {0};
    struct operation_record operation = {0};

    if (request_decode(request, e2b_volume_body_target(&body), err) < 0 ||
        control_create_volume(request->control, &request->caller, body.name, VOLUME_MIB, NULL,
                              &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return reply_with_token(request, 201, operation.volume.text, body.name);
}

int e2b_get_volume(struct api_request *request, struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);
    return reply_with_token(request, 200, volume.id.text, volume.name);
}

int e2b_list_volumes(struct api_request *request, struct error *err)
{
    struct e2b_volume_list views = {0};
    struct uuid last = {0};

    for (bool more = true; more;) {
        auto_volume_page struct volume_page page = {0};

        if (control_list_volumes(request->control, &request->caller,
                                 &(struct list_query){*last.text ? last.text : NULL, .limit = 1000},
                                 &page, err) < 0)
            return error_pass(err);
        for (size_t i = 0; i < page.count; i++) {
            last = page.items[i].id;
            LIST_ADD(&request->arena, &views,
                     view_volume(last.text, page.items[i].name, &request->arena));
        }
        more = page.more;
    }
    return reply_message(request, 200, e2b_volume_list_message(&views));
}

int e2b_delete_volume(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};

    if (control_delete_volume(request->control, &request->caller, request->object.text, NULL,
                              &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}
