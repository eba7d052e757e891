/* Finding the rows that a caller may see. A miss is an error with the reason that control.h gives
 * for it. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/sandboxes.h"

/* False if the caller's token is for another sandbox. */
bool caller_reaches(const struct caller *caller, const char *sandbox);
int no_such_sandbox(const char *id, struct error *err);

int find_sandbox_status(struct store *store, const struct caller *caller, const char *id,
                        struct sandbox_status *ret, struct error *err);
int find_sandbox(struct store *store, const struct caller *caller, const char *id,
                 struct sandbox_record *ret, struct error *err);
/* A caller of the sandbox's project, for work that control starts by itself. */
int find_owner(struct store *store, const char *sandbox, struct caller *ret, struct error *err);

/* ret_inherited may be NULL. */
int find_snapshot(struct store *store, const struct caller *caller, const char *id,
                  struct snapshot_record *ret, struct inherited_settings *ret_inherited,
                  struct error *err);
int require_ready(const struct snapshot_record *snapshot, struct error *err);

int find_volume(struct store *store, const char *project, const char *id, struct volume_record *ret,
                struct error *err);

/* A filter, together with the text that it points to. */
struct parsed_query {
    struct list_filter filter;
    struct uuid id;
    char short_prefix[SHORT_ID_LENGTH + 1];
};

void query_parse(const struct caller *caller, const struct list_query *query, const char *id_prefix,
                 struct parsed_query *ret);
