/* Volumes. A volume's token names its project, since nothing else in such a request does. */
#include "server/control/resources/volumes.h"

#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"

/* E2B's have no size. The file is sparse. */
#define VOLUME_MIB (16 * KIB)

static json_t *view_volume_info(struct api_request *request, const char *id, const char *name,
                                bool with_token)
{
    auto_free char *subject = text_format("%s %s", request->caller.project, id);
    char code[DERIVED_TOKEN_SIZE];

    control_derive_token(request->control, &request->caller.credential, VOLUME_PURPOSE, subject,
                         code);
    return json_pack(
        "{ss ss so*}", "volumeID", uuid_plain(id).text, "name", name ? name : id, "token",
        !with_token                    ? NULL
        : request->caller.is_read_only ? json_string("")
                                       : json_sprintf("%s.%s", code, request->caller.project));
}

int e2b_check_volume_token(struct api_request *request, struct error *err)
{
    auto_free char *id = e2b_parameter(request, 0);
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

int e2b_read_mounts(struct api_request *request, struct input *outer, json_t *mounts,
                    struct error *err)
{
    json_t *given = input_array(outer, "volumeMounts", 0, VOLUME_MAX_MOUNTS);

    for (size_t i = 0; i < json_array_size(given); i++) {
        struct input input = input_within(outer, "volumeMounts", json_array_get(given, i));
        struct list_query query = {.ref = input_text(&input, "name", 1, VOLUME_MAX_NAME),
                                   .limit = 1};
        const char *path = input_text(&input, "path", 1, PATH_LIMIT);
        auto_volume_page struct volume_page page = {0};

        input_require(&input, "name");
        input_require(&input, "path");
        if (input_result(&input) < 0 ||
            control_list_volumes(request->control, &request->caller, &query, &page, err) < 0)
            return error_pass(err);
        if (!page.count)
            return bad_value(err, "volumeMounts", "names %.128s, which is no volume", query.ref);
        json_array_append_new(mounts, json_pack("{ss ss sb}", "volume", page.items[0].id.text,
                                                "mount", path, "read_only", false));
    }
    return input_result(outer);
}

int e2b_create_volume(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *name = input_text(&input, "name", 1, VOLUME_MAX_NAME);
    struct operation_record operation = {0};

    input_require(&input, "name");
    if (input_result(&input) < 0 ||
        control_create_volume(request->control, &request->caller, name, VOLUME_MIB, NULL,
                              &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, view_volume_info(request, operation.volume.text, name, true));
}

int e2b_get_volume(struct api_request *request, struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);
    return reply_json(request, 200, view_volume_info(request, volume.id.text, volume.name, true));
}

int e2b_list_volumes(struct api_request *request, struct error *err)
{
    auto_json json_t *views = json_array();
    struct uuid last = {0};

    for (bool more = true; more;) {
        auto_volume_page struct volume_page page = {0};

        if (control_list_volumes(request->control, &request->caller,
                                 &(struct list_query){*last.text ? last.text : NULL, .limit = 1000},
                                 &page, err) < 0)
            return error_pass(err);
        for (size_t i = 0; i < page.count; i++) {
            last = page.items[i].id;
            json_array_append_new(views,
                                  view_volume_info(request, last.text, page.items[i].name, false));
        }
        more = page.more;
    }
    return reply_json(request, 200, take_pointer(views));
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
