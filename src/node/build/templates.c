/* The calls that read and change the catalog. */
#include <poll.h>

#include "node/admin/collect.h"
#include "node/build/cache.h"
#include "node/build/packing.h"
#include "node/handlers.h"
#include "node/pool/boot_snapshot.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/remote_catalog.h"
#include "protocol/images/template_calls.h"

static int list_templates(void *node, struct call *call, struct error *err)
{
    struct project_request request = {0};
    struct template_listing reply = {0};

    if (call_decode(call, project_request_target(&request), err) < 0 ||
        remote_list_templates(node, request.project, &call->arena, &reply.templates, err) < 0)
        return error_pass(err);
    call_set_result(call, template_listing_message(&reply));
    return 0;
}

static int find_template(void *node, struct call *call, struct error *err)
{
    struct template_find_request request = {0};
    struct template template = {0};

    if (call_decode(call, template_find_request_target(&request), err) < 0 ||
        remote_find_template(node, request.project, request.reference,
                             request.fresh ? 0 : TEMPLATE_AGE_MS, &call->arena, &template, err) < 0)
        return error_pass(err);
    pins_add_template(&template);
    call_set_result(call, template_message(&template));
    return 0;
}

static int pack(void *node, struct call *call, struct error *err)
{
    struct template_pack_request request = {0};
    struct layer_files files = {0};
    struct template template = {0};

    if (call_decode(call, template_pack_request_target(&request), err) < 0)
        return error_pass(err);
    FOR_EACH (layer, request.layers) {
        auto_free char *path = NULL;

        if (cache_path(request.project, CACHED_LAYER, layer->digest.hex, &path, err) < 0)
            return error_pass(err);
        if (!cache_touch(node, path))
            return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                                "layers has sha256:%s; send that first", layer->digest.hex);
        LIST_ADD(&call->arena, &files, {arena_text(&call->arena, path), layer->diff_id});
    }
    if (pack_template(node, request.project, files, &call->arena, &template, err) < 0)
        return error_pass(err);
    call_set_result(call, template_message(&template));
    return 0;
}

/* Makes the template's boot snapshot, for which its start command must become ready. */
static int try_start(const struct node *node, const char *project, const struct template *template,
                     struct error *err)
{
    auto_arena struct arena arena = {0};
    struct capacity_share share = {0};
    struct machine machine = {0};

    if (machine_compose(node, project, template, template->resources, &arena, &machine, err) < 0 ||
        capacity_admit(node, &share, &machine, err) < 0)
        return error_pass(err);
    int result = boot_snapshot_ensure(node, project, &machine, err);
    capacity_release(&share);
    return result;
}

/* A template whose start command fails is never added. */
static int add_template(void *node, struct call *call, struct error *err)
{
    struct template_add_request request = {0};
    struct template *template = &request.template;

    if (call_decode(call, template_add_request_target(&request), err) < 0)
        return error_pass(err);
    template->created_at_ms = 0;
    pins_add_template(template);
    if (remote_complete_template(node, request.project, template, &call->arena, err) < 0 ||
        (template->start && try_start(node, request.project, template, err) < 0))
        return error_pass(err);
    if (io_wait(call->fd, POLLIN, deadline_after(0)) != -ETIMEDOUT)
        return error_say(err, ECANCELED, "the caller has left");
    if (remote_add_template(node, request.project, template, &call->arena, err) < 0)
        return error_pass(err);
    call_set_result(call, template_message(template));
    return 0;
}

static int delete_template(void *node, struct call *call, struct error *err)
{
    struct template_delete_request request = {0};

    if (call_decode(call, template_delete_request_target(&request), err) < 0)
        return error_pass(err);
    if (text_equal(request.project, DEFAULT_PROJECT) &&
        text_equal(request.name, DEFAULT_TEMPLATE) &&
        (!request.tag || text_equal(request.tag, DEFAULT_TAG)))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "berth itself needs base:latest; it can be replaced, but not deleted");
    if (remote_remove_template(node, request.project, request.name, request.tag, err) < 0)
        return error_pass(err);
    collect_now(node);
    return 0;
}

const struct call_handler template_calls[] = {
    {CALL_TEMPLATE_LIST, list_templates},
    {CALL_TEMPLATE_FIND, find_template},
    {CALL_TEMPLATE_PACK, pack},
    {CALL_TEMPLATE_ADD, add_template},
    {CALL_TEMPLATE_DELETE, delete_template},
    {0},
};
