/* Ways to read rows that need nothing of a particular driver. */
#include "server/store/sql.h"

void row_id(struct row *row, struct uuid *ret)
{
    const char *text = row_text(row);

    *ret = (struct uuid){0};
    row_expect(row, !text || uuid_parse(text, ret));
}

void row_size(struct row *row, struct sandbox_size *ret)
{
    ret->vcpus = row_integer(row);
    ret->memory_mib = row_integer(row);
    ret->disk_mib = row_integer(row);
}

const char *row_text_copy(struct row *row, struct arena *arena)
{
    return arena_text(arena, row_text(row));
}

bool row_message(struct row *row, struct arena *arena, struct message ret)
{
    const char *text = row_text(row);
    struct error ignored;

    if (text)
        row_expect(row, message_decode(bytes_of_text(text), arena, ret, &ignored) >= 0);
    return text;
}

struct gathering {
    record_reader reader;
    struct arena *arena;
    void *into;
    bool reads_all;
};

static bool gather_row(struct row *row, void *context)
{
    const struct gathering *gathering = context;

    gathering->reader(row, gathering->arena, gathering->into);
    return gathering->reads_all;
}

int sql_find(struct store *store, const char *statement, struct sql_values values,
             record_reader reader, struct arena *arena, void *into, struct error *err)
{
    return sql_query(store, statement, values, gather_row, &(struct gathering){reader, arena, into},
                     err);
}

int sql_gather(struct store *store, const char *statement, struct sql_values values,
               record_reader reader, struct arena *arena, void *into, struct error *err)
{
    return sql_query(store, statement, values, gather_row,
                     &(struct gathering){reader, arena, into, true}, err);
}

static void add_text(struct row *row, struct arena *arena, void *list)
{
    const char *text = row_text(row);

    row_expect(row, text);
    text_list_add(arena, list, text ? text : "");
}

int sql_list(struct store *store, const char *statement, struct sql_values values,
             struct arena *arena, struct text_list *ret, struct error *err)
{
    *ret = (struct text_list){0};
    return sql_gather(store, statement, values, add_text, arena, ret, err);
}

static void add_id(struct row *row, struct arena *arena, void *list)
{
    row_id(row, LIST_ADD(arena, (struct uuid_list *)list, {0}));
}

int sql_list_ids(struct store *store, const char *statement, struct sql_values values,
                 struct arena *arena, struct uuid_list *ret, struct error *err)
{
    *ret = (struct uuid_list){0};
    return sql_gather(store, statement, values, add_id, arena, ret, err);
}
