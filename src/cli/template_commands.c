#include "cli/client.h"
#include "cli/commands.h"
#include "cli/print.h"

#define SHOWN_DIGEST_LENGTH ((int)sizeof("sha256:") - 1 + 12)

static void add_rows(struct table *table, const json_t *template)
{
    const json_t *variants = json_object_get(template, "variants");

    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *variant = json_array_get(variants, i);
        auto_free char *digest =
            text_format("%.*s", SHOWN_DIGEST_LENGTH, json_get_text(variant, "content_hash", "-"));
        auto_free char *size = text_format(
            "%lld MiB", (long long)(json_get_integer(variant, "artifact_size_bytes", 0) / MIB));
        char age[AGE_SIZE];
        table_row(table, json_get_text(variant, "reference", "-"), digest, size,
                  format_age(json_get_text(variant, "built_at", NULL), age));
    }
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *templates = NULL;
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        client_list(&client, "/v1/templates", "", &templates, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(templates);
        return 0;
    }
    table_row(&table, "TEMPLATE", "DIGEST", "SIZE", "BUILT");
    for (size_t i = 0; i < json_array_size(templates); i++)
        add_rows(&table, json_array_get(templates, i));
    table_finish(&table);
    return 0;
}

const struct command template_commands[] = {
    {.name = "template ls",
     .summary = "List what sandboxes can start from",
     .options = {json_options},
     .run = list},
    {0},
};
