/* Turns layers into images, by way of berth-packer. */
#pragma once

#include "node/state.h"
#include "protocol/images/template.h"

struct layer_file {
    const char *path;      /* in the node's folder */
    struct digest diff_id; /* of its tar archive, or empty */
};

struct layer_files {
    LIST_MEMBERS(struct layer_file);
};

/* The image becomes an asset. under_count is as in protocol/packer.h. */
int pack_image(const struct node *node, struct layer_files layers, int under_count,
               struct digest *ret, struct error *err);

/* Gives a template that has only its images, of which the lower may be shared with the project's
 * other templates. It lists its layers too, if each has a diff_id. */
int pack_template(const struct node *node, const char *project, struct layer_files layers,
                  struct arena *arena, struct template *ret, struct error *err);
