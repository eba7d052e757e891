/* What berth itself prints. Any text may come from a guest or another client, so nothing here lets
 * a control character through. */
#pragma once

#include "protocol/codec/codec.h"
#include "protocol/codec/json.h"

/* A copy in which control characters, marks that reorder text and bytes that are not UTF-8 are
 * replaced. The caller frees it. */
char *text_sanitized(const char *text);
/* Appends one word as a POSIX shell reads it back. */
void append_shell_word(struct buffer *buffer, const char *word);

/* One line on stderr. */
__attribute__((format(printf, 1, 2))) void print_notice(const char *format, ...);
/* These go to stdout. */
void print_line(const char *text);
/* "added", "changed" and so on, and the path. */
void print_change(const char *change, const char *path);
/* line is a buffer, which starts empty and holds the line that is not whole yet. */
int print_patch_piece(void *line, struct bytes piece, struct error *err);
void print_json(const json_t *value);
/* As indented JSON, for --json. */
void print_as_json(struct message message);

#define TABLE_COLUMNS 8

/* The first row is the heading. */
struct table {
    char *(*rows)[TABLE_COLUMNS];
    size_t row_count;
};

/* cells ends with NULL. */
void table_add(struct table *table, const char *const *cells);
#define table_row(table, ...) table_add(table, (const char *[]){__VA_ARGS__, NULL})
/* Prints it and frees its rows. */
void table_finish(struct table *table);

#define SIZE_TEXT_SIZE 16
/* Such as "1.5 GiB". Returns ret. */
const char *format_size(int64_t bytes, char ret[SIZE_TEXT_SIZE]);

#define AGE_SIZE 32
/* An RFC 3339 time in UTC as "5m ago", or "-". Returns ret. */
const char *format_age(const char *timestamp, char ret[AGE_SIZE]);

/* An array of strings, with commas between. The caller frees it. */
char *format_list(const json_t *texts);
