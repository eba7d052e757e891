/* From the documents of an OCI or Docker image to its layers and settings. This does no I/O of its
 * own. A fault has REASON_BAD_IMAGE. */
#pragma once

#include "protocol/images/oci.h"
#include "protocol/images/template_calls.h"

#define DOCUMENT_LIMIT (8 * MIB)

/* Gives the document that has this digest. Its caller checks the digest. */
typedef int (*document_reader)(void *context, const char *digest, bool is_manifest,
                               struct buffer *into, struct error *err);

struct oci_image {
    struct oci_config config;
    struct image_layer_list layers; /* each with its diff_id */
};

/* Follows an index or a manifest to its image for linux/amd64. */
int manifest_resolve(const struct oci_manifest *top, document_reader read, void *context,
                     struct arena *arena, struct oci_image *ret, struct error *err);

/* Refuses another system's image, and gives each of the layers its diff_id. */
int config_match_layers(const struct oci_config *config, struct image_layer_list *layers,
                        struct error *err);
/* Sets the template's env, user and workdir. The template borrows from the config. */
void config_apply_settings(const struct oci_config *config, struct arena *arena,
                           struct template *template);
