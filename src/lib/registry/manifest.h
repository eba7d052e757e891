/* The documents of an OCI or Docker image. No I/O. Faults have the reason "bad_image". */
#pragma once

#include "lib/image/catalog.h"

#define DOCUMENT_LIMIT (8 * MIB)

/* Checks the text against the digest, unless that is empty, and parses it. */
int document_parse(struct bytes text, const char *digest, json_t **ret, struct error *err);

/* Gives the document that has this digest, which the caller then checks. */
typedef int (*document_reader)(void *context, const char *digest, bool is_manifest,
                               struct buffer *into, struct error *err);

/* From an index or a manifest to {config, layers: [{digest, size}]} of its linux/amd64 image. */
int manifest_resolve(json_t *top, document_reader read, void *context, json_t **ret,
                     struct error *err);

/* The hex digits of "sha256:HEX", or NULL. */
const char *digest_digits(const char *text);

/* Refuses another system's image, and gives each of the layers its diff_id. */
int config_match_layers(const json_t *config, json_t *layers, struct error *err);
/* {env, user?, workdir?}, as a template has them. */
json_t *config_settings(const json_t *config);
