#include "server/control/core/receipts.h"

#include "protocol/reasons.h"
#include "protocol/store/receipt.h"

#define RECEIPT_LIFETIME_MS ((int64_t)24 * 3600 * 1000)

struct receipt receipt_for(const struct caller *caller, const struct idempotency *idempotency)
{
    auto_buffer struct buffer key = {0};
    struct receipt receipt = {0};

    if (!idempotency)
        return receipt;
    text_set(receipt.project, sizeof(receipt.project), caller->project);
    buffer_printf(&key, "%s\n%s\n%s", caller->project, idempotency->scope, idempotency->key);
    digest_of(buffer_bytes(&key), receipt.key);
    digest_of(idempotency->request, receipt.request);
    return receipt;
}

int receipt_recall_result(struct store *store, const struct receipt *receipt, struct arena *arena,
                          struct message ret, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct receipt kept = *receipt;
    struct opaque result = {0};
    int found = *receipt->key ? store_get_receipt(store, &kept, &scratch, &result, err) : 0;

    if (found <= 0)
        return found;
    if (!text_equal(kept.request, receipt->request))
        return error_refuse(err, EEXIST, REASON_IDEMPOTENCY_CONFLICT,
                            "this idempotency key was used for a different request; use a new key");
    if (message_decode(bytes_of_text(result.json), arena, ret, err) < 0)
        return error_say(err, EBADMSG, "the record of this idempotency key is damaged");
    return 1;
}

int receipt_keep_result(struct store *store, const struct receipt *receipt, struct message result,
                        struct error *err)
{
    if (!*receipt->key)
        return 0;
    return store_put_receipt(store, receipt, result, clock_wall_ms() + RECEIPT_LIFETIME_MS, err);
}

int receipt_recall(struct store *store, const struct receipt *receipt, struct uuid *ret,
                   struct error *err)
{
    struct id_receipt result = {0};
    int found = receipt_recall_result(store, receipt, NULL, id_receipt_target(&result), err);

    if (found > 0)
        *ret = result.id;
    return found;
}

int receipt_keep(struct store *store, const struct receipt *receipt, const struct uuid *made,
                 struct error *err)
{
    return receipt_keep_result(store, receipt, id_receipt_message(&(struct id_receipt){*made}),
                               err);
}
