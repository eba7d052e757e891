/* What a folder holds, and how to carry one side's changes over to a third copy.
 *
 * An inventory is {PATH: MARK}. A path is relative and percent-encoded. A mark is "d" for a folder;
 * "f", "x" (executable) or "l" (link) with a SHA-256; or "o" for what is never touched: a special
 * file, or anything named .git. */
#pragma once

#include "base/json.h"

#define INVENTORY_LIMIT 1000000

/* Never follows a link. In a scratch folder it first makes unreadable files readable. */
int inventory_take(int folder, bool is_scratch, json_t **ret, struct error *err);

/* An array of {path, change, conflicts}, parents first: where theirs differs from base, and local
 * is not like theirs already. change is added, changed or deleted. */
json_t *inventory_plan(const json_t *base, const json_t *theirs, const json_t *local);

/* Carries out the steps that do not conflict. Writes only beneath to, and never through a link. */
int inventory_apply(const json_t *plan, const json_t *theirs, int from, int to, struct error *err);

/* The caller frees it. */
char *inventory_path(const char *key);
