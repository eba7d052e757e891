#include "cli/sandbox/refusals.h"

#include "cli/terminal/print.h"

#define MOST_SHOWN 5

bool is_refusal(const json_t *entry)
{
    return text_equal(json_get_text(entry, "verdict", ""), "refused");
}

void refusals_print(struct client *client, const char *sandbox)
{
    auto_json json_t *shown = json_object();
    auto_json json_t *page = NULL;
    struct error ignored;

    (void)client_get(client, &page, &ignored, "/v1/sandboxes/%s/network-log?limit=1000", sandbox);
    const json_t *entries = json_object_get(page, "data");
    for (size_t i = 0; i < json_array_size(entries) && json_object_size(shown) < MOST_SHOWN; i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *host = json_get_text(entry, "host", "");
        const char *hint = json_get_text(entry, "hint", NULL);

        if (hint && !json_object_get(shown, hint) && json_object_set(shown, hint, json_true()) == 0)
            print_notice("%s", hint);
        if (!is_refusal(entry) || json_object_get(shown, host))
            continue;
        (void)json_object_set_new(shown, host, json_true());
        print_notice("the network refused %s (%s); see --allow", host,
                     json_get_text(entry, "why", "no reason is known"));
    }
}
