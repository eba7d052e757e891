/* Rows on their way from SQLite to PostgreSQL, in the form that json_populate_recordset takes. */
#pragma once

#include "protocol/codec/codec.h"

/* Each row maps the names of its columns to their values as text, and leaves out those that are
 * null. */
struct table_rows {
    LIST_MEMBERS(struct text_map);
};

MESSAGE(table_rows);
