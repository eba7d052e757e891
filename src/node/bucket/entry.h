/* The documents under the bucket's catalog/. Their paths and content are those of
 * lib/image/catalog.h, and authorities/DIGEST.json is {format, sealed}. No I/O. */
#pragma once

#include "protocol/codec/json.h"
#include "protocol/images/template.h"

#define CATALOG_PREFIX "catalog/"
#define ENTRY_FORMAT 1

enum entry_kind {
    ENTRY_UNKNOWN,
    ENTRY_KERNEL,
    ENTRY_AUTHORITY,
    ENTRY_TEMPLATE,
    ENTRY_RETIRED, /* a template's release whose tag has moved on */
};

enum entry_kind entry_kind_of(const char *path);
bool entry_is_valid(const char *path, const json_t *document);

/* Whether it is assets/DIGEST or engines/NAME: a parcel's name, and a path in a node's folder. */
bool entry_is_pin(const char *name);
/* Those that a kernel, a template or its images need. */
json_t *entry_pins(const json_t *document);

/* Whether a template has the names and the digest that the catalog gives each one. A kernel's
 * document needs no check beyond its decoder's. */
bool entry_template_is_valid(const struct template *template);
/* The pins of these assets, in their order. The list's items are never NULL. */
struct text_list entry_pins_of_assets(struct digest_list assets, struct arena *arena);
