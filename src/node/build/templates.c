/* The calls that read and change the catalog. */
#include <poll.h>

#include "node/build/cache.h"
#include "node/build/packing.h"
#include "node/calls.h"
#include "node/pool/boot_snapshot.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/remote.h"
#include "protocol/reasons.h"

static const char *project_of(const struct call *call)
{
    return json_get_text(call->request, "project", DEFAULT_PROJECT);
}

static int list_templates(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    json_t *templates = NULL;

    if (remote_list_templates(node, project_of(call), &templates, err) < 0)
        return error_pass(err);
    call->result = json_pack("{s:o}", "templates", templates);
    return 0;
}

static int find_template(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;

    if (remote_find_template(node, project_of(call), json_get_text(call->request, "reference", ""),
                             json_get_flag(call->request, "fresh", false) ? 0 : TEMPLATE_AGE_MS,
                             &call->result, err) < 0)
        return error_pass(err);
    pins_add(call->result);
    return 0;
}

static int pack(void *node, struct call *call, struct error *err)
{
    auto_json json_t *images = json_object();
    json_t *layers = json_object_get(call->request, "layers"), *layer;
    size_t index;

    json_array_foreach (layers, index, layer) {
        const char *digest = json_get_text(layer, "digest", NULL);
        auto_free char *path = NULL;

        if (cache_path(call->request, "layer", digest, &path, err) < 0)
            return error_pass(err);
        if (!cache_touch(node, path))
            return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                                "layers has sha256:%s; send that first", digest);
        json_object_set_new(layer, "path", json_string(path));
    }
    if (pack_template(node, project_of(call), layers, images, err) < 0)
        return error_pass(err);
    call->result = take_pointer(images);
    return 0;
}

/* One whose start command fails never appears. */
static int add_template(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    json_t *template = json_object_get(call->request, "template");
    auto_json json_t *machine = NULL;

    (void)json_object_del(template, "created_at_ms");
    pins_add(template);
    if (remote_complete_template(node, project_of(call), template, err) < 0)
        return error_pass(err);
    if (json_object_get(template, "start")) {
        if (machine_compose(node, project_of(call), template,
                            json_object_get(template, "resources"), &machine, err) < 0)
            return error_pass(err);
        struct boot_snapshot boot_snapshot = boot_snapshot_for(project_of(call), machine);
        struct sandbox stand_in = {.node = context};
        bool failed = capacity_admit(&stand_in, machine, err) < 0 ||
                      boot_snapshot_ensure(node, &boot_snapshot, machine, err) < 0;

        capacity_release(&stand_in);
        if (failed)
            return error_pass(err);
    }
    if (io_wait(call->fd, POLLIN, deadline_after(0)) != -ETIMEDOUT)
        return error_say(err, ECANCELED, "the caller has left");
    if (remote_add_template(node, project_of(call), template, err) < 0)
        return error_pass(err);
    call->result = json_incref(template);
    return 0;
}

static int delete_template(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    const char *name = json_get_text(call->request, "name", "");
    const char *tag = json_get_text(call->request, "tag", NULL);

    if (text_equal(project_of(call), DEFAULT_PROJECT) && text_equal(name, DEFAULT_TEMPLATE) &&
        (!tag || text_equal(tag, DEFAULT_TAG)))
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "berth itself needs base:latest; it can be replaced, but not deleted");
    if (remote_remove_template(node, project_of(call), name, tag, err) < 0)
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
