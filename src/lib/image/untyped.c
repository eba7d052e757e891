#include "lib/image/catalog.h"
#include "protocol/codec/schema.h"

int catalog_check_images(const json_t *template, struct error *err)
{
    const json_t *under = json_object_get(template, "under");

    if (!digest_is_valid(json_get_text(template, "image", NULL)) ||
        (under && !digest_is_valid(json_string_value(under))))
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "image and under must each be 64 lower-case hex digits");
    return 0;
}

int catalog_set_kernel(int node_dir, json_t *kernel, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct guest_kernel typed = {0};

    if (message_from_json(kernel, &arena, guest_kernel_target(&typed), err) < 0)
        return error_pass(err);
    return catalog_set_kernel_typed(node_dir, &typed, err);
}

int catalog_make_initramfs(int node_dir, const json_t *kernel, char ret[DIGEST_SIZE],
                           struct error *err)
{
    auto_arena struct arena arena = {0};
    struct guest_kernel typed = {0};

    if (message_from_json(kernel, &arena, guest_kernel_target(&typed), err) < 0)
        return error_pass(err);
    return initramfs_store(node_dir, &typed, (struct digest *)ret, err);
}

int catalog_add_template(int node_dir, const char *project, json_t *template, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct template typed = {0};

    if (message_from_json(template, &arena, template_target(&typed), err) < 0 ||
        catalog_add_template_typed(node_dir, project, &typed, &arena, err) < 0)
        return error_pass(err);
    return json_object_update_new(template, message_to_json(template_message(&typed)));
}

int catalog_complete_template(int node_dir, const char *project, json_t *template,
                              struct error *err)
{
    auto_arena struct arena arena = {0};
    struct template typed = {0};

    if (message_from_json(template, &arena, template_target(&typed), err) < 0 ||
        catalog_complete_template_typed(node_dir, project, &typed, &arena, err) < 0)
        return error_pass(err);
    return json_object_update_new(template, message_to_json(template_message(&typed)));
}

int catalog_kernel(int node_dir, json_t **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct guest_kernel typed = {0};

    if (catalog_kernel_typed(node_dir, &arena, &typed, err) < 0)
        return error_pass(err);
    *ret = message_to_json(guest_kernel_message(&typed));
    return 0;
}

int catalog_templates(int node_dir, const char *project, json_t **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct template_list typed = {0};

    if (catalog_templates_typed(node_dir, project, &arena, &typed, err) < 0)
        return error_pass(err);
    *ret = json_array();
    FOR_EACH (template, typed)
        json_array_append_new(*ret, message_to_json(template_message(template)));
    return 0;
}

int catalog_find_template(int node_dir, const char *project, const char *reference, json_t **ret,
                          struct error *err)
{
    auto_arena struct arena arena = {0};
    struct template typed = {0};

    if (catalog_find_template_typed(node_dir, project, reference, &arena, &typed, err) < 0)
        return error_pass(err);
    *ret = message_to_json(template_message(&typed));
    return 0;
}
