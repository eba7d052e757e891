/* Sessions and their attach tokens. Lookups leave out what has expired. A command that has not
 * started expires with its last token. */
#pragma once

#include "server/store/store.h"

int store_add_session(struct store *store, const struct session_record *session, struct error *err);
int store_get_session(struct store *store, const char *id, struct session_record *ret,
                      struct error *err);
/* Oldest first. With of_ports, only those that attach to a port. */
int store_list_sessions(struct store *store, const char *sandbox, const char *after, bool of_ports,
                        size_t limit, struct arena *arena, struct uuid_list *ret,
                        struct error *err);
/* Drops the start arguments. */
int store_mark_started(struct store *store, const char *id, struct error *err);
int store_remove_session(struct store *store, const char *id, struct error *err);
int store_add_token(struct store *store, const char *project, const char *hash,
                    const struct attach_record *token, struct error *err);
/* 1 with one that has not expired. */
int store_find_token(struct store *store, const char *hash, struct attach_record *ret,
                     struct error *err);
