/* A bucket's URL, its credentials, its answers, the names of its objects and its catalog. */
#include "lib/config/bucket_url.h"
#include "node/bucket/answer.h"
#include "node/bucket/bundle.h"
#include "node/bucket/credentials.h"
#include "node/bucket/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_arena struct arena arena = {0};
    const struct bucket_url *url = bucket_url_parse(text, &arena);
    struct bucket_listing objects = {&(struct bucket_object){text}, 1};
    struct bundle_copy_list copies = bundle_group(objects, &arena);
    struct template template = {0};
    struct secret pair = {0};
    struct answer answer;
    struct error err;

    if ((entry_kind_of(text) != ENTRY_UNKNOWN || entry_is_pin(text)) &&
        (*text == '/' || strstr(text, "/.")))
        abort();
    if (template_decode(bytes_of(data, size), &arena, &template, &err) == 0 &&
        entry_template_is_valid(&template)) {
        struct digest_list assets = {0};

        template_assets(&template, &arena, &assets);
        if (!assets.count || !entry_is_pin(entry_pins_of_assets(assets, &arena).items[0]))
            abort();
    }
    if (credentials_parse(bytes_of(data, size), &pair, &err) == 0 &&
        strpbrk(pair.aws_key_id, "\r\n"))
        abort();
    credentials_free(&pair);
    if ((answer_parse(bytes_of(data, size), &arena, &answer) && !*answer.root) ||
        ((url || copies.count) && (strstr(text, "/../") || strchr(text, '@'))))
        abort();
    return 0;
}
