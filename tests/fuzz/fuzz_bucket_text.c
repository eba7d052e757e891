/* A bucket's URL, its credentials, its answers, the names of its objects and its catalog. */
#include "lib/config/bucket_url.h"
#include "node/bucket/answer.h"
#include "node/bucket/credentials.h"
#include "node/bucket/entry.h"
#include "node/bucket/parcel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_json json_t *answer = answer_parse(bytes_of(data, size));
    auto_json json_t *url = bucket_url_parse(text);
    auto_json json_t *objects = json_pack("[{so}]", "key", json_from_bytes(bytes_of(data, size)));
    auto_json json_t *copies = parcel_group(objects);
    struct secret pair = {0};
    auto_json json_t *document = NULL;
    struct error err;

    if ((entry_kind_of(text) != ENTRY_UNKNOWN || entry_is_pin(text)) &&
        (*text == '/' || strstr(text, "/.")))
        abort();
    if (json_parse(bytes_of(data, size), &document, &err) >= 0 &&
        entry_is_valid("templates/p/n/t.json", document)) {
        auto_json json_t *pins = entry_pins(document);
        if (!entry_is_pin(json_string_value(json_array_get(pins, 0))))
            abort();
    }
    if (credentials_parse(bytes_of(data, size), &pair, &err) == 0 &&
        strpbrk(pair.aws_key_id, "\r\n"))
        abort();
    credentials_free(&pair);
    if ((answer && !json_get_text(answer, "root", NULL)) ||
        ((url || json_object_size(copies)) && (strstr(text, "/../") || strchr(text, '@'))))
        abort();
    return 0;
}
