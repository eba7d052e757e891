#include "cli/terminal/print.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/utf8.h"
#include "protocol/reasons.h"

/* If the valid UTF-8 begins with a character that a terminal may act on, this returns its length.
 * Otherwise it returns 0. */
static size_t control_length(const uint8_t *at)
{
    if (at[0] < ' ' || at[0] == 0x7f)
        return 1;
    if (at[0] == 0xc2 && at[1] < 0xa0)
        return 2;
    if (at[0] != 0xe2)
        return 0;
    /* U+2028 to U+202E, and U+2066 to U+2069. */
    bool reorders = (at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) ||
                    (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9);
    return reorders ? 3 : 0;
}

char *text_sanitized(const char *text)
{
    auto_buffer struct buffer valid = {0};

    utf8_append_repaired(&valid, bytes_of_text(text));

    char *copy = text_copy(buffer_text(&valid));
    char *out = copy;

    for (const char *in = copy; *in;) {
        size_t length = control_length((const uint8_t *)in);
        *out++ = length ? '?' : *in;
        in += length ? length : 1;
    }
    *out = '\0';
    return copy;
}

void append_shell_word(struct buffer *buffer, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.,/:@%+";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";

    buffer_printf(buffer, "%s", quote);
    for (; *word; word++)
        buffer_append(buffer, *word == '\'' ? bytes_of_text("'\\''") : bytes_of(word, 1));
    buffer_printf(buffer, "%s", quote);
}

void print_notice(const char *format, ...)
{
    char line[2048];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);

    auto_free char *safe = text_sanitized(line);
    /* The terminal may be in raw mode. */
    fprintf(stderr, "berth: %s%s", safe, isatty(STDERR_FILENO) ? "\r\n" : "\n");
}

void print_line(const char *text)
{
    auto_free char *safe = text_sanitized(text);

    puts(safe);
}

void print_change(const char *change, const char *path)
{
    auto_free char *line = text_format("%-8s %s", change, path);

    print_line(line);
}

/* On a terminal, a longer line of a patch is broken. */
#define LINE_LIMIT MIB

static int write_raw(void *context, struct bytes piece, struct error *err)
{
    if (fwrite(piece.ptr, 1, piece.len, stdout) == piece.len)
        return 0;
    return errno == EPIPE
               ? error_refuse(err, EPIPE, REASON_STDOUT_CLOSED, "nothing reads the output")
               : error_set(err, errno, "write to stdout");
}

static void print_sanitized(struct buffer *line)
{
    auto_free char *text = text_copy(buffer_text(line));

    for (char *rest = text, *cell; (cell = strsep(&rest, "\t"));) {
        auto_free char *safe = text_sanitized(cell);
        printf("%s%c", safe, rest ? '\t' : '\n');
    }
    line->len = 0;
}

/* On a terminal a patch is sanitized, so that it cannot hide its own lines. */
static int write_sanitized(void *context, struct bytes piece, struct error *err)
{
    struct buffer *line = context;

    for (size_t i = 0; i < piece.len; i++) {
        if (piece.ptr[i] != '\n')
            buffer_append(line, bytes_of(piece.ptr[i] ? piece.ptr + i : (const uint8_t *)"?", 1));
        if (piece.ptr[i] == '\n' || line->len == LINE_LIMIT)
            print_sanitized(line);
    }
    return 0;
}

int print_patch_piece(void *line, struct bytes piece, struct error *err)
{
    return (isatty(STDOUT_FILENO) ? write_sanitized : write_raw)(line, piece, err);
}

void print_as_json(struct message message)
{
    auto_buffer struct buffer text = {0};

    message_encode(message, ENCODE_INDENTED, &text);
    puts(buffer_text(&text));
}

void table_add(struct table *table, const char *const *cells)
{
    table->rows = alloc_resize(table->rows, table->row_count + 1, sizeof(*table->rows));
    for (size_t column = 0; column < TABLE_COLUMNS; column++)
        table->rows[table->row_count][column] = *cells ? text_sanitized(*cells++) : NULL;
    table->row_count++;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;

    for (; text && *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

void table_finish(struct table *table)
{
    size_t widths[TABLE_COLUMNS] = {0};

    for (size_t row = 0; row < table->row_count; row++) {
        for (size_t column = 0; column < TABLE_COLUMNS; column++) {
            size_t width = count_characters(table->rows[row][column]);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t row = 0; row < table->row_count; row++) {
        int padding = 0;
        for (size_t column = 0; column < TABLE_COLUMNS && table->rows[row][column]; column++) {
            auto_free char *cell = table->rows[row][column];
            printf("%*s%s", padding, "", cell);
            padding = (int)(widths[column] - count_characters(cell)) + 2;
        }
        putchar('\n');
    }
    free(table->rows);
    *table = (struct table){0};
}

const char *format_size(int64_t bytes, char ret[SIZE_TEXT_SIZE])
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;

    for (; amount >= KIB && unit + 1 < COUNT_OF(units); unit++)
        amount /= KIB;
    (void)snprintf(ret, SIZE_TEXT_SIZE, "%.*f %s", unit && amount < 10, amount, units[unit]);
    return ret;
}

const char *format_time(int64_t wall_ms, const char *if_unset, char ret[TIMESTAMP_SIZE])
{
    if (!wall_ms)
        return if_unset;
    clock_format(wall_ms, ret);
    return ret;
}

const char *format_age(int64_t wall_ms, char ret[AGE_SIZE])
{
    static const struct {
        long long seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    size_t unit = 0;

    if (!wall_ms) {
        text_set(ret, AGE_SIZE, "-");
        return ret;
    }
    long long age = clock_wall_ms() / 1000 - wall_ms / 1000;
    while (unit + 1 < COUNT_OF(units) && age < 2 * units[unit].seconds)
        unit++;
    (void)snprintf(ret, AGE_SIZE, "%lld%c ago", age < 0 ? 0 : age / units[unit].seconds,
                   units[unit].letter);
    return ret;
}

char *format_list(struct text_list texts)
{
    auto_buffer struct buffer joined = {0};

    for (size_t i = 0; i < texts.count; i++)
        buffer_printf(&joined, "%s%s", i ? "," : "", texts.items[i]);
    return text_copy(buffer_text(&joined));
}
