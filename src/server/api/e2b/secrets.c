#include "server/api/e2b/secrets.h"

#include <ctype.h>

#include "lib/policy/secrets.h"
#include "protocol/e2b/secrets.h"
#include "server/api/query.h"
#include "server/control/resources/secrets.h"

#define READABLE_LIMIT (E2B_SECRET_NAME_LIMIT / 2)

/* A name that had to be changed or cut gets a part of its digest, so that two stay apart. */
const char *e2b_secret_name(struct bytes name, struct arena *arena)
{
    char *stored =
        arena_format(arena, "E2B_%.*s", (int)min_size(name.len, READABLE_LIMIT), name.ptr);
    bool is_changed = name.len > READABLE_LIMIT;
    char digest[DIGEST_SIZE];

    for (char *at = stored; *at; at++) {
        is_changed |= !isalnum((unsigned char)*at) && *at != '_';
        *at = isalnum((unsigned char)*at) ? *at : '_';
    }
    if (!is_changed)
        return stored;
    digest_of(name, digest);
    return arena_format(arena, "%s_%.16s", stored, digest);
}

static struct e2b_secret_view view_secret(const struct secret_description *secret,
                                          struct arena *arena)
{
    const struct secret_e2b_details *own = secret->e2b;

    return (struct e2b_secret_view){.secret_id = secret->name,
                                    .placeholder =
                                        arena_format(arena, E2B_SECRET_MARK "%s}", own->name),
                                    .name = own->name,
                                    .version = own->version,
                                    .metadata = own->metadata,
                                    .created_at_ms = own->created_at_ms,
                                    .updated_at_ms = secret->updated_at_ms};
}

/* reference is a name or an id. NULL after a failure, which is ENOENT if there is no such secret.
 */
static const struct secret_description *find_secret(struct api_request *request,
                                                    const char *reference, struct error *err)
{
    struct secret_description_list all = {0};

    if (control_list_secrets(request->control, &request->caller, "", &request->arena, &all, err) <
        0)
        return NULL;
    FOR_EACH (secret, all) {
        if (secret->e2b &&
            (text_equal(secret->e2b->name, reference) || text_equal(secret->name, reference)))
            return secret;
    }
    (void)error_refuse(err, ENOENT, REASON_SECRET_NOT_FOUND, "there is no such secret");
    return NULL;
}

static int put_secret(struct api_request *request, void *result, struct error *err)
{
    struct arena *arena = &request->arena;
    bool updates = request->route->variant;
    struct e2b_secret_body body = {0};

    if (request_decode(request, e2b_secret_body_target(&body), err) < 0)
        return error_pass(err);
    if (!updates && !body.name)
        return wrong_shape(err, "name", "given");

    const struct secret_description *earlier =
        find_secret(request, updates ? e2b_parameter(request, 0) : body.name, err);
    if (!earlier && (updates || err->code != ENOENT))
        return error_pass(err);
    if (earlier && !updates)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "there is a secret of that name already");

    struct secret_e2b_details own = {body.name, {"{}"}, .created_at_ms = clock_wall_ms()};
    if (earlier)
        own = *earlier->e2b;
    if (body.metadata.json)
        own.metadata = body.metadata;
    own.version++;

    struct secret_spec secret = {body.value,
                                 .description = {e2b_secret_name(bytes_of_text(own.name), arena),
                                                 TEXT_LIST(QUOTABLE_HOST), .e2b = &own}};
    struct secret_description made = {0};
    if (control_put_secret(request->control, &request->caller, "", &secret, arena, &made, err) < 0)
        return error_pass(err);
    *(struct e2b_secret_view *)result = view_secret(&made, arena);
    return 0;
}

int e2b_put_secret(struct api_request *request, struct error *err)
{
    struct e2b_secret_view view = {0};

    return e2b_reply_once(request, request->route->variant ? 200 : 201, put_secret,
                          e2b_secret_view_target(&view), err);
}

int e2b_get_secret(struct api_request *request, struct error *err)
{
    bool has_placeholder = true;

    if (query_flag(&request->http->target, "includePlaceholder", &has_placeholder, err) < 0)
        return error_pass(err);

    const struct secret_description *found = find_secret(request, e2b_parameter(request, 0), err);
    if (!found)
        return error_pass(err);

    struct e2b_secret_view view = view_secret(found, &request->arena);
    if (!has_placeholder)
        view.placeholder = NULL;
    return reply_message(request, 200, e2b_secret_view_message(&view));
}

int e2b_list_secrets(struct api_request *request, struct error *err)
{
    const char *after = http_query(&request->http->target, "nextToken"), *last = NULL;
    struct arena *arena = &request->arena;
    struct secret_description_list all = {0};
    struct e2b_secret_list views = {0};
    size_t limit = 0;

    if (e2b_page_limit(request, &limit, err) < 0 ||
        control_list_secrets(request->control, &request->caller, "", arena, &all, err) < 0)
        return error_pass(err);
    FOR_EACH (secret, all) {
        if (!secret->e2b || (after && strcmp(secret->name, after) <= 0))
            continue;
        if (last && views.count == limit) {
            http_add_field(request->http, "X-Next-Token", last);
            break;
        }
        LIST_ADD(arena, &views, view_secret(secret, arena));
        last = secret->name;
    }
    return reply_message(request, 200, e2b_secret_list_message(&views));
}

int e2b_delete_secret(struct api_request *request, struct error *err)
{
    const struct secret_description *found = find_secret(request, e2b_parameter(request, 0), err);

    if (!found ||
        control_delete_secret(request->control, &request->caller, "", found->name, err) < 0)
        return error_pass(err);
    return e2b_no_content(request);
}
