#include "cli/sandbox/refusals.h"

#include "cli/terminal/print.h"
#include "lib/base/hash_map.h"
#include "protocol/api/monitoring.h"

#define MOST_SHOWN 5

bool is_refusal(const struct network_entry *entry)
{
    return text_equal(entry->verdict, "refused");
}

void refusals_print(struct client *client, const char *sandbox)
{
    auto_hash_map struct hash_map shown = {0};
    auto_arena struct arena arena = {0};
    struct network_entry_view_page page = {0};
    struct error ignored;

    (void)client_get(client, &arena, network_entry_view_page_target(&page), &ignored,
                     "/v1/sandboxes/%s/network-log?limit=1000", sandbox);
    for (size_t i = 0; i < page.data.count && shown.count < MOST_SHOWN; i++) {
        const struct network_entry *entry = &page.data.items[i].entry;

        if (entry->hint && hash_map_set(&shown, entry->hint, NULL))
            print_notice("%s", entry->hint);
        if (is_refusal(entry) && hash_map_set(&shown, entry->host, NULL))
            print_notice("the network refused %s (%s); see --allow", entry->host,
                         entry->why ? entry->why : "no reason is known");
    }
}
