/* Assets and engines, between the node's folder and the bucket. pins are as in node/bucket/entry.h.
 */
#pragma once

#include "node/bucket/parcel.h"
#include "node/state.h"

/* What is downloaded has this name in a scratch folder, until it is whole. */
#define DOWNLOAD_NAME "content"

/* What a call needs to work on the bucket; it is canceled when the caller, if any, leaves. The
 * reason for a failure is "no_bucket". */
int remote_visit(const struct node *node, struct call *call, struct visit *ret, struct error *err);
/* Makes DOWNLOAD_NAME in scratch from a sandbox's state, and fetches what that pins. */
int remote_download_sandbox(const struct node *node, const struct visit *visit, const char *key,
                            int scratch, struct error *err);
/* As remote_need_snapshot, for work that can be canceled. */
int remote_fetch_snapshot(const struct node *node, const struct visit *visit, const char *path,
                          struct error *err);

/* Runs work on a name while no other thread does. Those who waited share its failure, or else run
 * it in turn, so it must see quickly that it is done. */
typedef int asset_sync_work(const struct node *node, const struct visit *visit, const char *name,
                            struct error *err);
int asset_sync_take_turn(const struct node *node, const struct visit *visit, const char *name,
                         asset_sync_work *work, struct error *err);

/* What the strings of a document name on this node. */
json_t *asset_sync_pins_of(const struct node *node, const json_t *document);

/* Uploads those of which the bucket has no copy that stays. */
int asset_sync_store(const struct node *node, const struct visit *visit, const json_t *pins,
                     struct error *err);
/* Downloads those that the node lacks. */
int asset_sync_fetch(const struct node *node, const struct visit *visit, const json_t *pins,
                     struct error *err);

/* These take a kernel or a template. What was used stays until asset_sync_forget_unused. */
bool asset_sync_has(const struct node *node, const json_t *entry);
void asset_sync_note_use(const json_t *entry);
void asset_sync_forget_unused(int64_t unused_ms);
void asset_sync_add_used(json_t *set);
