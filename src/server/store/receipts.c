#include "server/store/receipts.h"

#include "server/store/sql.h"

struct receipt_lookup {
    struct receipt *receipt;
    struct opaque *result;
};

static void read_receipt(struct row *row, struct arena *arena, void *context)
{
    const struct receipt_lookup *lookup = context;

    row_text_into(row, lookup->receipt->request, sizeof(lookup->receipt->request));
    lookup->result->json = row_text_copy(row, arena);
}

int store_get_receipt(struct store *store, struct receipt *receipt, struct arena *arena,
                      struct opaque *ret_result, struct error *err)
{
    struct receipt_lookup lookup = {receipt, ret_result};

    return sql_find(store,
                    "SELECT request_hash, result FROM receipts"
                    " WHERE project = $1 AND key_hash = $2 AND expires_at > $3",
                    VALUES(TEXT(receipt->project), TEXT(receipt->key), INTEGER(clock_wall_ms())),
                    read_receipt, arena, &lookup, err);
}

int store_put_receipt(struct store *store, const struct receipt *receipt, struct message result,
                      int64_t expires_at_ms, struct error *err)
{
    /* An expired receipt may not have been collected yet. */
    return sql_change(store,
                      "INSERT INTO receipts (project, key_hash, request_hash, result, expires_at)"
                      " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (project, key_hash)"
                      " DO UPDATE SET request_hash = $3, result = $4, expires_at = $5",
                      VALUES(TEXT(receipt->project), TEXT(receipt->key), TEXT(receipt->request),
                             JSON(result), INTEGER(expires_at_ms)),
                      err);
}

int store_remove_receipt(struct store *store, const struct receipt *receipt, struct error *err)
{
    return sql_change(store, "DELETE FROM receipts WHERE project = $1 AND key_hash = $2",
                      VALUES(TEXT(receipt->project), TEXT(receipt->key)), err);
}
