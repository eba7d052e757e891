/* Checks the documents under the bucket's catalog/, and does no I/O. Their paths and content are
 * those of lib/image/catalog.h. Beside them, authorities/DIGEST.json holds a project's sealed CA.
 */
#pragma once

#include "protocol/images/template.h"

#define CATALOG_PREFIX "catalog/"

enum entry_kind {
    ENTRY_UNKNOWN,
    ENTRY_KERNEL,
    ENTRY_AUTHORITY,
    ENTRY_TEMPLATE,
    ENTRY_RETIRED, /* a template's release whose tag has moved on */
};

enum entry_kind entry_kind_of(const char *path);

/* Whether it is assets/DIGEST or engines/NAME: a bundle's name, and a path in a node's folder. */
bool entry_is_pin(const char *name);

/* Whether a template has the names and the digest that the catalog gives each one. A kernel's
 * document needs no check beyond its decoder's. */
bool entry_template_is_valid(const struct template *template);
/* The pins of these assets, in their order. The list's items are never NULL. */
struct text_list entry_pins_of_assets(struct digest_list assets, struct arena *arena);
