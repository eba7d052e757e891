/* A document of the catalog, of whichever kind its path says. */
#pragma once

#include "node/bucket/entry.h"
#include "protocol/images/kernel.h"
#include "protocol/policy/authority.h"

#define KERNEL_ENTRY "kernel.json"
#define DEFAULT_TEMPLATE_ENTRY                                                                     \
    "templates/" DEFAULT_PROJECT "/" DEFAULT_TEMPLATE "/" DEFAULT_TAG ".json"

struct catalog_entry {
    const char *path; /* in the catalog; borrowed */
    /* Only the member of the path's kind is used. */
    struct guest_kernel kernel;
    struct template template;
    struct authority authority;
};

struct message catalog_entry_message(const struct catalog_entry *entry);
struct message catalog_entry_target(struct catalog_entry *entry);
struct digest_list catalog_entry_assets(const struct catalog_entry *entry, struct arena *arena);
