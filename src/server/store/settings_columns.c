#include "server/store/settings_columns.h"

#include "lib/base/thread.h"

enum mark {
    MARK_NAMES,
    MARK_VALUES,
    MARK_UPDATES,
    MARK_NULLS,
};

static const char *const marks[] = {"@names", "@values", "@updates", "@nulls"};

static void append_columns(struct buffer *text, enum mark mark, size_t first_value)
{
    struct column columns[COLUMN_LIMIT];
    size_t count = columns_of_schema(sandbox_settings_schema(), columns);

    for (size_t i = 0; i < count; i++) {
        const char *name = columns[i].name;
        /* Every value is bound as text, which PostgreSQL does not turn into a number unasked. */
        auto_free char *value =
            text_format(columns[i].is_integer ? "CAST($%zu AS BIGINT)" : "$%zu", first_value + i);

        buffer_printf(text, "%s%s", i ? ", " : "", mark == MARK_VALUES ? value : name);
        if (mark == MARK_UPDATES)
            buffer_printf(text, " = COALESCE(%s, %s)", value, name);
        else if (mark == MARK_NULLS)
            buffer_printf(text, " = NULL");
    }
}

static char *expand(const struct settings_statement *statement)
{
    auto_buffer struct buffer text = {0};

    for (const char *rest = statement->pattern; *rest;) {
        size_t mark = 0;

        while (mark < COUNT_OF(marks) && !text_starts_with(rest, marks[mark]))
            mark++;
        if (mark == COUNT_OF(marks)) {
            buffer_append(&text, bytes_of(rest++, 1));
            continue;
        }
        append_columns(&text, (enum mark)mark, statement->first_value);
        rest += strlen(marks[mark]);
    }
    return text_copy(buffer_text(&text));
}

const char *settings_statement_text(struct settings_statement *statement)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    if (!statement->text) {
        scoped_lock(&lock);
        if (!statement->text)
            statement->text = expand(statement);
    }
    return statement->text;
}

static size_t count_columns(void)
{
    struct column columns[COLUMN_LIMIT];

    return columns_of_schema(sandbox_settings_schema(), columns);
}

struct sql_values settings_values(struct sql_values first, const struct sandbox_settings *settings,
                                  struct arena *arena)
{
    size_t count = first.count + count_columns();
    struct sql_value *values = arena_alloc(arena, count * sizeof(*values));
    const char *texts[COLUMN_LIMIT] = {0};

    columns_encode(sandbox_settings_message(settings), arena, texts);
    for (size_t i = 0; i < count; i++)
        values[i] = i < first.count ? first.items[i] : TEXT(texts[i - first.count]);
    return (struct sql_values){values, count};
}

void row_settings(struct row *row, struct arena *arena, struct sandbox_settings *ret)
{
    const char *texts[COLUMN_LIMIT] = {0};
    struct error ignored;

    for (size_t i = 0, count = count_columns(); i < count; i++)
        texts[i] = row_text(row);
    row_expect(row, columns_decode(texts, arena, sandbox_settings_target(ret), &ignored) >= 0);
}
