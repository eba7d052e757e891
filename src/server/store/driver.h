/* What a database driver provides. driver.c builds sql.h and the rest of store.h on it. */
#pragma once

#include "server/store/admin.h"
#include "server/store/sql.h"

/* The first member of each driver's own state. */
struct store {
    const struct driver *driver;
};

/* The first member of each driver's own row. */
struct row {
    const char *(*text)(const struct row *row, int column);
    int64_t (*integer)(const struct row *row, int column);
    int column;
    bool damaged;
};

struct query {
    const char *statement;
    struct sql_values values;
    row_reader reader;
    void *context;
    bool counts_changes; /* in place of the rows read */
    bool is_transient;   /* the statement is no constant, so it is not kept prepared */
};

struct driver {
    int (*run)(struct store *store, const struct query *query, struct error *err);
    int (*script)(struct store *store, const char *statements, struct error *err);
    int (*transact)(struct store *store, int flags, transaction_body body, void *context,
                    struct error *err);
    void (*sync)(struct store *store);
    int (*stage)(struct store *store, const char *name, struct error *err);
    int (*verify)(struct store *store, struct arena *arena, struct text_list *ret,
                  struct error *err);
    void (*close)(struct store *store);
    /* Gives a row if the table $1 exists. */
    const char *find_table;

    /* Only a driver whose database replicas can share has these. */
    const char *read_clock;
    void (*announce)(struct store *store, const char *message);
    int (*listen)(struct store *store, store_hearer hear, void *context, struct error *err);
};

/* Hands the row to the query's reader: 1 to read on, 0 to stop. */
int row_deliver(struct row *row, const struct query *query, struct error *err);
