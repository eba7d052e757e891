#include "node/remote/catalog_entry.h"

struct message catalog_entry_message(const struct catalog_entry *entry)
{
    switch (entry_kind_of(entry->path)) {
    case ENTRY_KERNEL:
        return guest_kernel_message(&entry->kernel);
    case ENTRY_AUTHORITY:
        return authority_message(&entry->authority);
    default:
        return template_message(&entry->template);
    }
}

struct message catalog_entry_target(struct catalog_entry *entry)
{
    return catalog_entry_message(entry);
}

struct digest_list catalog_entry_assets(const struct catalog_entry *entry, struct arena *arena)
{
    struct digest_list assets = {0};

    if (entry_kind_of(entry->path) == ENTRY_KERNEL)
        guest_kernel_assets(&entry->kernel, arena, &assets);
    else
        template_assets(&entry->template, arena, &assets);
    return assets;
}
