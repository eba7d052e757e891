#include "server/control/resources/templates.h"

#include "lib/base/log.h"
#include "protocol/images/template_calls.h"
#include "server/control/operations/routing.h"
#include "server/control/records/quotas.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/projects.h"

int control_list_templates(struct control *control, const struct caller *caller,
                           struct arena *arena, struct template_list *ret, struct error *err)
{
    struct project_request request = {caller->project};
    struct template_listing listing = {0};

    if (call_for_project(control, caller->project, rpc_template_list(&request, arena, &listing),
                         QUICK_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    *ret = listing.templates;
    return 0;
}

int control_find_template(struct control *control, const struct caller *caller,
                          const char *reference, struct arena *arena, struct template *ret,
                          struct error *err)
{
    struct template_find_request request = {caller->project, reference};

    return call_for_project(control, caller->project, rpc_template_find(&request, arena, ret),
                            QUICK_CALL_TIMEOUT_MS, err);
}

/* Tags of one image count once, and the base that all projects have counts for none of them. */
static int measure(struct control *control, const char *project, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map counted = {0};
    struct template_list templates = {0};
    struct template common = {0};
    struct caller member = {0};
    int64_t bytes = 0;

    text_set(member.project, sizeof(member.project), project);
    if (control_list_templates(control, &member, &arena, &templates, err) < 0 ||
        control_find_template(control, &(struct caller){DEFAULT_PROJECT}, DEFAULT_TEMPLATE, &arena,
                              &common, err) < 0)
        return error_pass(err);
    (void)hash_map_set(&counted, common.images.image.hex, NULL);
    FOR_EACH (template, templates) {
        if (hash_map_set(&counted, template->images.image.hex, NULL))
            bytes += template->size_bytes;
    }
    return store_put_template_usage(control->store, project, (bytes + MIB - 1) / MIB, err);
}

void control_measure_templates(struct control *control, const char *project)
{
    struct error err;

    if (measure(control, project, &err) < 0)
        log_warning("measure the templates of project %s: %s", project, err.text);
}

int control_check_room_for_template(struct control *control, const struct caller *caller,
                                    struct error *err)
{
    return quota_check(control->store, caller->project, (struct project_usage){.disk_mib = 1}, err);
}

int control_check_template_change(const struct caller *caller, const char *name, struct error *err)
{
    auto_free char *bare = bytes_to_text(bytes_of(name, strcspn(name, ":")));

    if (caller->is_operator || !text_equal(caller->project, DEFAULT_PROJECT) ||
        !text_equal(bare, DEFAULT_TEMPLATE))
        return 0;
    return error_refuse(
        err, EACCES, REASON_FORBIDDEN,
        "all projects use this base, so only the operator may change it; choose another name");
}

int control_delete_template(struct control *control, const struct caller *caller, const char *name,
                            const char *tag, struct error *err)
{
    struct template_delete_request request = {caller->project, name, tag};

    if (control_check_template_change(caller, name, err) < 0 ||
        call_for_project(control, caller->project, rpc_template_delete(&request, NULL, NULL),
                         SLOW_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    control_measure_templates(control, caller->project);
    return 0;
}

int control_secrets_for_build(struct control *control, const struct caller *caller,
                              struct text_list names, struct rule_list *rules, struct arena *arena,
                              struct sealed_secret_list *ret, struct error *err)
{
    if (secrets_require(control->store, caller->project, names, err) < 0 ||
        references_bind(control->store, caller->project, rules, arena, err) < 0)
        return error_pass(err);
    return secrets_for_build(control->store, caller->project, names, *rules, arena, ret, err);
}

int control_send_for_template(struct control *control, const struct caller *caller, struct rpc rpc,
                              struct error *err)
{
    struct call_scope scope = {caller->project};
    struct uuid node;

    if (route_to_project(control, caller->project, &node, err) < 0)
        return error_pass(err);

    auto_fd int fd = node_client_connect(control, node.text, err);
    if (fd < 0 || refuse_during_shutdown(control, err) < 0 ||
        rpc_send(fd, rpc_with(rpc, call_scope_message(&scope)), err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}
