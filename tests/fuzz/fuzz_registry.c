/* An image's name, a registry's challenge, and its documents. */
#include "lib/registry/client.h"
#include "lib/registry/manifest.h"

static int read_again(void *text, const char *digest, bool is_manifest, struct buffer *into,
                      struct error *err)
{
    buffer_append(into, bytes_of_text(text));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_free char *realm = challenge_parameter(text, "realm");
    auto_arena struct arena arena = {0};
    struct image_layer_list layers = {&(struct image_layer){0}, 1};
    struct oci_manifest manifest = {0};
    struct oci_image image = {0};
    struct reference reference;
    struct error err;

    if (reference_parse(text, &reference, &err) == 0) {
        auto_free char *name = reference_template(&reference);

        name[strcspn(name, ":")] = '\0';
        if (catalog_check_name("name", name, &err) < 0 || strstr(reference.repository, "/."))
            abort();
    }
    if (image_document_decode(bytes_of(data, size), "", &arena, oci_manifest_target(&manifest),
                              &err) == 0)
        (void)manifest_resolve(&manifest, read_again, text, &arena, &image, &err);
    if (image_document_decode(bytes_of(data, size), "", &arena, oci_config_target(&image.config),
                              &err) == 0) {
        (void)config_match_layers(&image.config, &layers, &err);
        config_apply_settings(&image.config, &arena, &(struct template){0});
    }
    return 0;
}
