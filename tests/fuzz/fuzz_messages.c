/* Gives the input to every message's decoder. What one accepts must survive being written. */
#include "../golden/golden.h"
#include "protocol/codec/schema.h"

static void try_schema(const struct golden *golden, const json_t *tree)
{
    auto_arena struct arena arena = {0};
    const struct schema *schema = golden->schema();
    struct message message = {schema, arena_alloc(&arena, schema->size)};
    struct error err;

    if (message_from_json(tree, &arena, message, &err) < 0 || golden->check == DECODES)
        return;
    message_detach(message, &arena);

    auto_json json_t *written = NULL;
    if (json_parse_any(bytes_of_text(message_text(message, &arena)), &written, &err) < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_json json_t *tree = NULL;
    struct error err;

    if (json_parse_any(bytes_of(data, size), &tree, &err) < 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(golden_tables); i++) {
        for (const struct golden *golden = golden_tables[i]; golden->path; golden++)
            try_schema(golden, tree);
    }
    return 0;
}
