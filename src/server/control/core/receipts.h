/* Receipts make a repeated request give what the first one gave. Without an idempotency key a
 * receipt is blank, and is never found and never kept. */
#pragma once

#include "server/control/core/idempotency.h"
#include "server/store/receipts.h"

struct receipt receipt_for(const struct caller *caller, const struct idempotency *idempotency);

/* 1 with the result of the first such request, or 0 if this is the first. */
int receipt_recall_result(struct store *store, const struct receipt *receipt, struct arena *arena,
                          struct message ret, struct error *err);
int receipt_keep_result(struct store *store, const struct receipt *receipt, struct message result,
                        struct error *err);
/* The same for a request whose result is the id of the one thing that it made. */
int receipt_recall(struct store *store, const struct receipt *receipt, struct uuid *ret,
                   struct error *err);
int receipt_keep(struct store *store, const struct receipt *receipt, const struct uuid *made,
                 struct error *err);
