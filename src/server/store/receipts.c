#include "server/store/sql.h"

struct receipt_lookup {
    struct receipt *receipt;
    json_t **result;
};

static bool read_receipt(struct row *row, void *context)
{
    const struct receipt_lookup *lookup = context;

    row_text_into(row, lookup->receipt->request, sizeof(lookup->receipt->request));
    *lookup->result = row_json(row);
    return false;
}

int store_get_receipt(struct store *store, struct receipt *receipt, json_t **ret_result,
                      struct error *err)
{
    struct receipt_lookup lookup = {receipt, ret_result};

    return sql_query(store,
                     "SELECT request_hash, result FROM receipts"
                     " WHERE project = $1 AND key_hash = $2 AND expires_at > $3",
                     VALUES(TEXT(receipt->project), TEXT(receipt->key), INTEGER(clock_wall_ms())),
                     read_receipt, &lookup, err);
}

int store_put_receipt(struct store *store, const struct receipt *receipt, const json_t *result,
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
