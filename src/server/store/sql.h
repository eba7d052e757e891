/* All that the store's queries need of a database driver. Statements keep to the SQL that SQLite
 * and PostgreSQL share, with parameters from $1. Their text must be a constant: its address names
 * the prepared statement. */
#pragma once

#include "server/store/store.h"

struct sql_value {
    enum {
        SQL_TEXT,
        SQL_INTEGER,
        SQL_JSON
    } type;
    union {
        const char *text; /* NULL is SQL's null */
        int64_t integer;
        struct message message; /* stored as JSON; one whose value is NULL is SQL's null */
    };
};

struct sql_values {
    const struct sql_value *items;
    size_t count;
};

#define TEXT(value) ((struct sql_value){SQL_TEXT, .text = (value)})
#define INTEGER(value) ((struct sql_value){SQL_INTEGER, .integer = (value)})
#define JSON(value) ((struct sql_value){SQL_JSON, .message = (value)})
#define VALUES(...)                                                                                \
    ((struct sql_values){(struct sql_value[]){__VA_ARGS__},                                        \
                         COUNT_OF(((struct sql_value[]){__VA_ARGS__}))})
#define NO_VALUES ((struct sql_values){0})

/* Each read takes the row's next column. */
struct row;

/* Borrowed until the reader returns; NULL for null. */
const char *row_text(struct row *row);
int64_t row_integer(struct row *row);
/* NULL for null. */
const char *row_text_copy(struct row *row, struct arena *arena);
/* Decodes JSON. For null it returns false, and leaves ret alone. */
bool row_message(struct row *row, struct arena *arena, struct message ret);
void row_text_into(struct row *row, char *buffer, size_t size);
/* Unless sound is true, the query fails and says that the row is damaged. */
void row_expect(struct row *row, bool sound);

/* Leaves ret empty for null. */
void row_id(struct row *row, struct uuid *ret);
void row_size(struct row *row, struct sandbox_size *ret);

/* Sorts after every id and every hex digit. */
#define PAST_ANY_ID "g"

/* For a table's alias, with FILTER_VALUES. */
#define MATCHES_FILTER(table)                                                                      \
    " " table ".project = $1 AND " table ".id < $2 AND ($4 IS NULL OR " table ".name = $4"         \
    " OR " table ".id = $5 OR (" table ".short_id >= $6"                                           \
    " AND " table ".short_id < $6 || '" PAST_ANY_ID "'))"
#define FILTER_VALUES(filter)                                                                      \
    VALUES(TEXT((filter)->project), TEXT((filter)->before ? (filter)->before : PAST_ANY_ID),       \
           INTEGER((int64_t)(filter)->limit + 1), TEXT((filter)->name), TEXT((filter)->id),        \
           TEXT((filter)->short_prefix), TEXT((filter)->sandbox))

/* False to read no further. */
typedef bool (*row_reader)(struct row *row, void *context);

/* The number of rows read. */
int sql_query(struct store *store, const char *statement, struct sql_values values,
              row_reader reader, void *context, struct error *err);
/* Reads a row into a struct, or appends it to a list. */
typedef void (*record_reader)(struct row *row, struct arena *arena, void *into);

/* These two hand the reader the first row, and every row. They return the number of rows read. */
int sql_find(struct store *store, const char *statement, struct sql_values values,
             record_reader reader, struct arena *arena, void *into, struct error *err);
int sql_gather(struct store *store, const char *statement, struct sql_values values,
               record_reader reader, struct arena *arena, void *into, struct error *err);
/* These two give the first column of each row. */
int sql_list(struct store *store, const char *statement, struct sql_values values,
             struct arena *arena, struct text_list *ret, struct error *err);
int sql_list_ids(struct store *store, const char *statement, struct sql_values values,
                 struct arena *arena, struct uuid_list *ret, struct error *err);
/* The number of rows changed. */
int sql_change(struct store *store, const char *statement, struct sql_values values,
               struct error *err);
/* Several statements, with no parameters. */
int sql_script(struct store *store, const char *statements, struct error *err);
int sql_has_table(struct store *store, const char *name, struct error *err);

/* The schema's version, without a write: 0 if there is none yet, an error if it is too new. */
int schema_check(struct store *store, struct error *err);
int schema_migrate(struct store *store, struct error *err);
