/* What berth itself prints. Any text may come from a guest or another client, so nothing here lets
 * a control character through. */
#pragma once

#include "protocol/codec/codec.h"

/* Returns a copy in which control characters, marks that reorder text and bytes that are not UTF-8
 * are replaced. The caller frees it. */
char *text_sanitized(const char *text);
/* Appends one word, quoted so that a POSIX shell reads it back unchanged. */
void append_shell_word(struct buffer *buffer, const char *word);

/* Prints one line on stderr. The other print functions write to stdout. */
__attribute__((format(printf, 1, 2))) void print_notice(const char *format, ...);
void print_line(const char *text);
/* Prints a word such as "added" or "changed", and then the path. */
void print_change(const char *change, const char *path);
/* Prints a part of a patch. line points to a struct buffer, which starts empty and holds the last
 * line until that is complete. */
int print_patch_piece(void *line, struct bytes piece, struct error *err);
/* Prints indented JSON, for --json. */
void print_as_json(struct message message);

/* Prints a reply, or a part of one, with every member that it came with. */
static inline void print_whole(struct opaque whole)
{
    print_as_json(opaque_message(&whole));
}

#define TABLE_COLUMNS 8

/* The first row is the heading. */
struct table {
    char *(*rows)[TABLE_COLUMNS];
    size_t row_count;
};

/* cells ends with NULL. */
void table_add(struct table *table, const char *const *cells);
#define table_row(table, ...) table_add(table, (const char *[]){__VA_ARGS__, NULL})
/* Prints the table and frees its rows. */
void table_finish(struct table *table);

static inline const char *or_dash(const char *text)
{
    return text ? text : "-";
}

#define SIZE_TEXT_SIZE 16
/* Writes a size such as "1.5 GiB", and returns ret. */
const char *format_size(int64_t bytes, char ret[SIZE_TEXT_SIZE]);

/* Writes a time as the API does, and returns ret. For a time of 0 it returns if_unset. */
const char *format_time(int64_t wall_ms, const char *if_unset, char ret[TIMESTAMP_SIZE]);

#define AGE_SIZE 32
/* Writes a time as "5m ago", or "-" for 0, and returns ret. */
const char *format_age(int64_t wall_ms, char ret[AGE_SIZE]);

/* Joins the texts with commas. The caller frees the result. */
char *format_list(struct text_list texts);
