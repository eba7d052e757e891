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
    auto_json json_t *layers = json_pack("[{}]");
    auto_json json_t *document = NULL, *image = NULL;
    struct reference reference;
    struct error err;

    if (reference_parse(text, &reference, &err) == 0) {
        auto_free char *name = reference_template(&reference);

        name[strcspn(name, ":")] = '\0';
        if (catalog_check_name("name", name, &err) < 0 || strstr(reference.repository, "/."))
            abort();
    }
    if (document_parse(bytes_of(data, size), "", &document, &err) == 0) {
        (void)manifest_resolve(document, read_again, text, &image, &err);
        (void)config_match_layers(document, layers, &err);
        json_decref(config_settings(document));
    }
    return 0;
}
