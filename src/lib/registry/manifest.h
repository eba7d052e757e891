/* From the documents of an OCI or Docker image to its layers and settings. This does no I/O of its
 * own. A fault has REASON_BAD_IMAGE. */
#pragma once

#include "protocol/codec/json.h"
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
int manifest_resolve_typed(const struct oci_manifest *top, document_reader read, void *context,
                           struct arena *arena, struct oci_image *ret, struct error *err);

/* Refuses another system's image, and gives each of the layers its diff_id. */
int config_match_layers_typed(const struct oci_config *config, struct image_layer_list *layers,
                              struct error *err);
/* Sets the template's env, user and workdir. The template borrows from the config. */
void config_apply_settings(const struct oci_config *config, struct arena *arena,
                           struct template *template);

/* UNTYPED */
int document_parse(struct bytes text, const char *digest, json_t **ret, struct error *err);
int manifest_resolve(json_t *top, document_reader read, void *context, json_t **ret,
                     struct error *err);
int config_match_layers(const json_t *config, json_t *layers, struct error *err);
json_t *config_settings(const json_t *config);
