/* The columns of struct sandbox_settings. Its schema names them, and no statement does. */
#pragma once

#include "protocol/store/columns.h"
#include "server/store/sql.h"

/* A statement with marks that stand for all these columns:
 *
 *   @names    policy, metadata, ...
 *   @values   $N, $N+1, ..., where N is first_value
 *   @updates  sets each column whose value is not null
 *   @nulls    sets each column to null
 *
 * It must be static, since its text is made once and its address names the prepared statement. */
struct settings_statement {
    const char *pattern;
    size_t first_value;
    const char *_Atomic text;
};

const char *settings_statement_text(struct settings_statement *statement);

/* The given values, and after them one for each column. */
struct sql_values settings_values(struct sql_values first, const struct sandbox_settings *settings,
                                  struct arena *arena);
/* Reads the columns of @names. */
void row_settings(struct row *row, struct arena *arena, struct sandbox_settings *ret);
