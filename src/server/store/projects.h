/* Projects, and the tokens that act for them. */
#pragma once

#include "protocol/store/quotas.h"
#include "server/store/store.h"

struct project_record {
    char name[PROJECT_SIZE];
    struct quotas quotas;
    struct project_usage usage; /* only control_list_projects fills this in */
};

struct project_list {
    LIST_MEMBERS(struct project_record);
};

struct api_token {
    struct uuid id;
    char project[PROJECT_SIZE];
    const char *name;    /* or NULL */
    struct uuid sandbox; /* the only one that it reaches, or empty */
    bool read_only;
    int64_t created_at_ms;
    int64_t expires_at_ms; /* 0 for never */
};

struct api_token_list {
    LIST_MEMBERS(struct api_token);
};

/* quotas is {sandboxes?, memory_mib?, snapshots?, volume_mib?, disk_mib?}. */
int store_put_project(struct store *store, const char *name, const json_t *quotas,
                      struct error *err);
/* [{name, quotas, created_at_ms}] by name: all of them, or the one. */
int store_list_projects(struct store *store, const char *name, json_t **ret, struct error *err);
/* With its tokens, sessions, secrets and references. */
int store_remove_project(struct store *store, const char *name, struct error *err);
/* What the project has, under the names of its quotas. */
int store_measure_project(struct store *store, const char *name, json_t **ret, struct error *err);
/* Templates are the node's, so the room that they take is noted here for the disk's quota. */
int store_put_template_usage(struct store *store, const char *name, int64_t mib, struct error *err);

/* A token is {id, project, name?, sandbox?, read_only, created_at_ms, expires_at_ms}. An expiry of
 * 0 is never. */
int store_add_api_token(struct store *store, const char *hash, const json_t *token,
                        struct error *err);
/* Oldest first: all of them, or the one with this hash. */
int store_list_api_tokens(struct store *store, const char *hash, json_t **ret, struct error *err);
/* A list of that one, or of none. */
int store_get_api_token(struct store *store, const char *id, json_t **ret, struct error *err);
/* With its sessions. */
int store_remove_api_token(struct store *store, const char *id, struct error *err);
