/* S3's XML answers. No I/O. */
#pragma once

#include "protocol/codec/json.h"

/* {root: NAME, fields: {NAME: TEXT}, items: [{NAME: TEXT}]}, or NULL. Of the top element's
 * children, those named Contents or Upload are the items. */
json_t *answer_parse(struct bytes xml);

static inline const char *answer_field(const json_t *answer, const char *name)
{
    return json_get_text(json_object_get(answer, "fields"), name, "");
}
