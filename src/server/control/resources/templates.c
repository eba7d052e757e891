#include "server/control/resources/templates.h"

#include "lib/base/log.h"
#include "lib/image/catalog.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/internal.h"
#include "server/store/projects.h"

int control_list_templates(struct control *control, const struct caller *caller, json_t **ret,
                           struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:s}", "project", caller->project);
    auto_json json_t *result = NULL;

    if (node_client_call(control, "template.list", arguments, &result, err) < 0)
        return error_pass(err);
    json_t *templates = json_object_get(result, "templates");
    if (!json_is_array(templates))
        return error_say(err, EPROTO, "the node's list of templates is malformed");
    *ret = json_incref(templates);
    return 0;
}

int control_find_template(struct control *control, const struct caller *caller,
                          const char *reference, json_t **ret, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:s, s:o}", "project", caller->project, "reference",
                                            json_from_bytes(bytes_of_text(reference)));

    return node_client_call(control, "template.find", arguments, ret, err);
}

/* Tags of one image count once, and the base that all projects have counts for none. */
static int measure(struct control *control, const char *project, struct error *err)
{
    auto_json json_t *templates = NULL, *common = NULL, *counted = json_object();
    struct caller member = {0};
    int64_t bytes = 0;

    text_set(member.project, sizeof(member.project), project);
    if (control_list_templates(control, &member, &templates, err) < 0 ||
        control_find_template(control, &(struct caller){DEFAULT_PROJECT}, DEFAULT_TEMPLATE, &common,
                              err) < 0)
        return error_pass(err);
    json_object_set(counted, json_get_text(common, "image", ""), json_true());
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *template = json_array_get(templates, i);
        const char *image = json_get_text(template, "image", "");

        bytes += json_object_get(counted, image) ? 0 : json_get_integer(template, "size_bytes", 0);
        json_object_set(counted, image, json_true());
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
    return quota_check(control->store, caller->project, "disk_mib", 1, err);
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
    auto_json json_t *arguments = json_pack("{s:s, s:o, s:o*}", "project", caller->project, "name",
                                            json_from_bytes(bytes_of_text(name)), "tag",
                                            tag ? json_from_bytes(bytes_of_text(tag)) : NULL);

    if (control_check_template_change(caller, name, err) < 0 ||
        node_client_slow_call(control, "template.delete", arguments, NULL, err) < 0)
        return error_pass(err);
    control_measure_templates(control, caller->project);
    return 0;
}

int control_send_for_template(struct control *control, const struct caller *caller,
                              const char *call, const json_t *arguments, struct error *err)
{
    auto_json json_t *request = json_pack("{s:s}", "project", caller->project);
    json_t *secrets = NULL;

    if (json_object_get(arguments, "secrets") &&
        secrets_for_build(control->store, caller->project, arguments, &secrets, err) < 0)
        return error_pass(err);
    (void)json_object_set_new(request, "secrets", secrets);
    json_object_update_missing(request, (json_t *)arguments);

    auto_fd int fd = node_client_connect(control, request, err);
    if (fd < 0 || refuse_during_shutdown(control, err) < 0 ||
        channel_request(fd, call, request, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}
