#include "control/templates.h"

#include "control/internal.h"
#include "image/catalog.h"
#include "wire/channel.h"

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

int control_check_template_change(const struct caller *caller, const char *name, struct error *err)
{
    auto_free char *bare = bytes_to_text(bytes_of(name, strcspn(name, ":")));

    if (caller->is_operator || !text_equal(caller->project, DEFAULT_PROJECT) ||
        !text_equal(bare, DEFAULT_TEMPLATE))
        return 0;
    return error_refuse(
        err, EACCES, "forbidden",
        "all projects use this base, so only the operator may change it; choose another name");
}

int control_delete_template(struct control *control, const struct caller *caller, const char *name,
                            const char *tag, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:s, s:o, s:o*}", "project", caller->project, "name",
                                            json_from_bytes(bytes_of_text(name)), "tag",
                                            tag ? json_from_bytes(bytes_of_text(tag)) : NULL);

    if (control_check_template_change(caller, name, err) < 0)
        return error_pass(err);
    return node_client_slow_call(control, "template.delete", arguments, NULL, err);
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
