/* Images from layers, by way of berth-packer. */
#pragma once

#include "lib/image/catalog.h"
#include "node/state.h"

/* layers is [{path, diff_id?}], with paths in the node's folder, and under_count is as in
 * protocol/packer.h. The image becomes an asset. */
int pack_image(const struct node *node, const json_t *layers, int under_count,
               char ret[DIGEST_SIZE], struct error *err);

/* Sets the template's image, and where it can share one with the project's other templates also its
 * under. Its layers are the diff_id of each, if all have one. */
int pack_template(const struct node *node, const char *project, const json_t *layers,
                  json_t *template, struct error *err);
