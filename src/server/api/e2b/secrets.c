/* E2B's secrets have no hosts: only a network rule that quotes one sends it anywhere. What else
 * E2B says of one is kept in its description, under "e2b". */
#include <ctype.h>

#include "lib/image/catalog.h"
#include "lib/policy/secrets.h"
#include "protocol/reasons.h"
#include "server/api/e2b/shared.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/secrets.h"

#define NAME_LIMIT 128

char *e2b_secret_name(struct bytes name)
{
    char *stored = text_format("E2B_%.*s", (int)min_size(name.len, NAME_LIMIT / 2), name.ptr);
    bool is_changed = name.len > NAME_LIMIT / 2;
    char digest[DIGEST_SIZE];

    for (char *at = stored; *at; at++) {
        is_changed |= !isalnum((unsigned char)*at) && *at != '_';
        *at = isalnum((unsigned char)*at) ? *at : '_';
    }
    if (!is_changed)
        return stored;
    digest_of(name, digest);

    auto_free char *readable = stored;
    return text_format("%s_%.16s", readable, digest);
}

static json_t *view_secret(const json_t *description)
{
    const json_t *own = json_object_get(description, "e2b");

    return json_pack("{sO ss++ sO sO sO so so}", "secretID", json_object_get(description, "name"),
                     "placeholder", E2B_SECRET_MARK, json_get_text(own, "name", ""), "}", "name",
                     json_object_get(own, "name"), "currentVersion",
                     json_object_get(own, "version"), "metadata", json_object_get(own, "metadata"),
                     "createdAt", view_time(json_get_integer(own, "created_at_ms", 0)), "updatedAt",
                     view_time(json_get_integer(description, "updated_at_ms", 0)));
}

/* By its name or its id. */
static int find_secret(struct api_request *request, const char *reference, json_t **ret,
                       struct error *err)
{
    auto_json json_t *all = NULL;
    json_t *description;
    size_t index;

    if (control_list_secrets(request->control, &request->caller, "", &all, err) < 0)
        return error_pass(err);
    json_array_foreach (all, index, description) {
        const char *name = json_get_text(json_object_get(description, "e2b"), "name", NULL);

        if (name && (text_equal(name, reference) ||
                     text_equal(json_get_text(description, "name", NULL), reference))) {
            *ret = json_incref(description);
            return 0;
        }
    }
    return error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND, "there is no such secret");
}

static int put_secret(void *context, json_t **ret, struct error *err)
{
    struct api_request *request = context;
    struct input input = input_of(request->body, err);
    bool updates = request->route->variant;
    const char *value = input_text(&input, "value", 0, SIZE_MAX);
    const char *given = input_text(&input, "name", 1, NAME_LIMIT);
    json_t *metadata = input_metadata(&input);
    auto_free char *reference = updates ? e2b_parameter(request, 0) : text_copy(given ? given : "");
    auto_json json_t *earlier = NULL, *made = NULL;

    input_require(&input, "value");
    if (!updates)
        input_require(&input, "name");
    if (input_result(&input) < 0 ||
        (find_secret(request, reference, &earlier, err) < 0 && (updates || err->code != ENOENT)))
        return error_pass(err);
    if (earlier && !updates)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "there is a secret of that name already");

    json_t *own = earlier ? json_copy(json_object_get(earlier, "e2b"))
                          : json_pack("{ss s{} sI}", "name", given, "metadata", "created_at_ms",
                                      (json_int_t)clock_wall_ms());
    (void)json_object_set(own, "metadata", metadata);
    json_object_set_new(own, "version", json_integer(json_get_integer(own, "version", 0) + 1));

    auto_free char *name = e2b_secret_name(bytes_of_text(json_get_text(own, "name", "")));
    auto_json json_t *secret = json_pack("{ss ss s[s] so}", "name", name, "value", value, "hosts",
                                         QUOTABLE_HOST, "e2b", own);
    if (control_put_secret(request->control, &request->caller, "", secret, &made, err) < 0)
        return error_pass(err);
    *ret = view_secret(made);
    return 0;
}

int e2b_put_secret(struct api_request *request, struct error *err)
{
    return e2b_reply_once(request, request->route->variant ? 200 : 201, put_secret, err);
}

int e2b_get_secret(struct api_request *request, struct error *err)
{
    auto_free char *reference = e2b_parameter(request, 0);
    auto_json json_t *found = NULL;
    bool has_placeholder = true;

    if (query_flag(&request->http->target, "includePlaceholder", &has_placeholder, err) < 0 ||
        find_secret(request, reference, &found, err) < 0)
        return error_pass(err);

    json_t *view = view_secret(found);
    if (!has_placeholder)
        (void)json_object_del(view, "placeholder");
    return reply_json(request, 200, view);
}

int e2b_list_secrets(struct api_request *request, struct error *err)
{
    const char *after = http_query(&request->http->target, "nextToken"), *last = NULL;
    auto_json json_t *all = NULL;
    size_t limit = 0;

    if (e2b_page_limit(request, &limit, err) < 0 ||
        control_list_secrets(request->control, &request->caller, "", &all, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *description = json_array_get(all, i);
        const char *name = json_get_text(description, "name", "");

        if (!json_object_get(description, "e2b") || (after && strcmp(name, after) <= 0))
            continue;
        if (last && json_array_size(views) == limit) {
            http_add_field(request->http, "X-Next-Token", last);
            break;
        }
        json_array_append_new(views, view_secret(description));
        last = name;
    }
    return reply_json(request, 200, views);
}

int e2b_delete_secret(struct api_request *request, struct error *err)
{
    auto_free char *reference = e2b_parameter(request, 0);
    auto_json json_t *found = NULL;

    if (find_secret(request, reference, &found, err) < 0 ||
        control_delete_secret(request->control, &request->caller, "",
                              json_get_text(found, "name", ""), err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}
