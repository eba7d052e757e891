/* Copies assets and VMM builds between the node's folder and the bucket. Each is named by a pin,
 * such as assets/DIGEST, which is both its bundle's name and its path in the node's folder. */
#pragma once

#include "node/bucket/bundle.h"
#include "node/state.h"
#include "protocol/node/machine.h"

/* A download has this name in a work folder until it is whole. */
#define DOWNLOAD_NAME "content"

/* Runs work on a name while no other thread does. If it fails, those who waited get its error.
 * Otherwise each of them runs it in turn, so it must see quickly that nothing is left to do. */
typedef int asset_sync_work(const struct node *node, const struct bucket_session *session,
                            const char *name, struct error *err);
int asset_sync_take_turn(const struct node *node, const struct bucket_session *session,
                         const char *name, asset_sync_work *work, struct error *err);

/* The pins of what two machines need and the node has. Either machine may be NULL. */
struct text_list asset_sync_pins_of(const struct node *node, const struct machine *one,
                                    const struct machine *other, struct arena *arena);

/* Uploads those of which the bucket has no lasting copy. */
int asset_sync_store(const struct node *node, const struct bucket_session *session,
                     struct text_list pins, struct error *err);
/* Downloads those that the node lacks. */
int asset_sync_fetch(const struct node *node, const struct bucket_session *session,
                     struct text_list pins, struct error *err);

/* Keeps assets from the collector until asset_sync_forget_unused finds them unused. A template's
 * digest, which may be NULL, keeps its boot snapshots in the same way. */
void asset_sync_note_use(const char *template_digest, struct digest_list assets);
void asset_sync_forget_unused(int64_t unused_ms);
/* Adds the names of all that is kept in this way. */
void asset_sync_add_used(struct hash_map *set);
