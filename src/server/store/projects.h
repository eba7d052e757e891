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

int store_put_project(struct store *store, const char *name, const struct quotas *quotas,
                      struct error *err);
int store_get_project(struct store *store, const char *name, struct project_record *ret,
                      struct error *err);
/* By name. */
int store_list_projects(struct store *store, struct arena *arena, struct project_list *ret,
                        struct error *err);
/* Also removes its tokens, sessions, secrets and references. */
int store_remove_project(struct store *store, const char *name, struct error *err);
int store_measure_project(struct store *store, const char *name, struct project_usage *ret,
                          struct error *err);
/* The nodes keep the templates, so the space that they take is noted here for the disk's quota. */
int store_put_template_usage(struct store *store, const char *name, int64_t mib, struct error *err);

int store_add_api_token(struct store *store, const char *hash, const struct api_token *token,
                        struct error *err);
/* Oldest first. */
int store_list_api_tokens(struct store *store, struct arena *arena, struct api_token_list *ret,
                          struct error *err);
int store_get_api_token(struct store *store, const char *id, struct arena *arena,
                        struct api_token *ret, struct error *err);
/* By the hash of its secret. */
int store_find_api_token(struct store *store, const char *hash, struct arena *arena,
                         struct api_token *ret, struct error *err);
/* Also removes its sessions. */
int store_remove_api_token(struct store *store, const char *id, struct error *err);
