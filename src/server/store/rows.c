/* Ways to read rows that need nothing of a particular engine. */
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

void row_text_to(struct row *row, json_t *object, const char *key)
{
    const char *text = row_text(row);

    if (text)
        json_object_set_new(object, key, json_from_bytes(bytes_of_text(text)));
}

static bool add_text(struct row *row, void *list)
{
    row_expect(row, json_array_append_new(list, json_string(row_text(row))) == 0);
    return true;
}

int sql_list(struct store *store, const char *statement, struct sql_values values, json_t **ret,
             struct error *err)
{
    auto_json json_t *list = json_array();

    if (sql_query(store, statement, values, add_text, list, err) < 0)
        return error_pass(err);
    *ret = take_pointer(list);
    return 0;
}

void row_integer_to(struct row *row, json_t *object, const char *key)
{
    json_object_set_new(object, key, json_integer(row_integer(row)));
}

int sql_gather(struct store *store, const char *statement, struct sql_values values,
               row_reader reader, json_t **ret, struct error *err)
{
    auto_json json_t *items = json_array();

    if (sql_query(store, statement, values, reader, items, err) < 0)
        return error_pass(err);
    *ret = take_pointer(items);
    return 0;
}
