#include "lib/base/log.h"
#include "protocol/reasons.h"
#include "server/control/internal.h"

#define ONCE_LIFETIME_MS ((int64_t)10 * 60 * 1000)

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

int receipt_recall_result(struct store *store, const struct receipt *receipt, json_t **ret,
                          struct error *err)
{
    struct receipt kept = *receipt;
    auto_json json_t *result = NULL;
    int found = *receipt->key ? store_get_receipt(store, &kept, &result, err) : 0;

    if (found <= 0)
        return found;
    if (!text_equal(kept.request, receipt->request))
        return error_refuse(err, EEXIST, REASON_IDEMPOTENCY_CONFLICT,
                            "this idempotency key was used for a different request; use a new key");
    *ret = take_pointer(result);
    return 1;
}

int receipt_recall(struct store *store, const struct receipt *receipt, struct uuid *ret,
                   struct error *err)
{
    auto_json json_t *result = NULL;
    int found = receipt_recall_result(store, receipt, &result, err);

    if (found > 0 && !uuid_parse(json_get_text(result, "id", NULL), ret))
        return error_say(err, EBADMSG, "the record of this idempotency key is damaged");
    return found;
}

int receipt_keep_result(struct store *store, const struct receipt *receipt, const json_t *result,
                        struct error *err)
{
    if (!*receipt->key)
        return 0;
    return store_put_receipt(store, receipt, result, clock_wall_ms() + RECEIPT_LIFETIME_MS, err);
}

int receipt_keep(struct store *store, const struct receipt *receipt, const struct uuid *made,
                 struct error *err)
{
    auto_json json_t *result = json_pack("{s:s}", "id", made->text);

    return receipt_keep_result(store, receipt, result, err);
}

static void hold_key(struct control *control, const char *key)
{
    scoped_lock(&control->lock);

    while (json_object_get(control->keys_in_use, key))
        condition_wait(&control->changed, &control->lock, FOREVER);
    json_object_set_new(control->keys_in_use, key, json_true());
}

static void release_key(struct control *control, const char *key)
{
    scoped_lock(&control->lock);

    json_object_del(control->keys_in_use, key);
    pthread_cond_broadcast(&control->changed);
}

static void keep_result(struct store *store, const struct receipt *receipt, const json_t *result)
{
    struct error err;

    /* The action has happened, so a failure here must not make its caller try again. */
    if (store_put_receipt(store, receipt, result, clock_wall_ms() + ONCE_LIFETIME_MS, &err) < 0)
        log_warning("record an idempotency key: %s", err.text);
}

int control_once(struct control *control, const struct caller *caller,
                 const struct idempotency *idempotency, once_action action, void *context,
                 json_t **ret, struct error *err)
{
    if (!idempotency)
        return action(context, ret, err);

    struct receipt receipt = receipt_for(caller, idempotency);
    hold_key(control, receipt.key);
    int result = receipt_recall_result(control->store, &receipt, ret, err);
    if (result == 0) {
        result = action(context, ret, err);
        if (result >= 0)
            keep_result(control->store, &receipt, *ret);
    }
    release_key(control, receipt.key);
    return result < 0 ? result : 0;
}
