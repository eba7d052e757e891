/* Reads KEY=VALUE lines, as people write them in berth.conf, in files of variables and in AWS's
 * file of credentials.
 *
 * A byte order mark, empty lines and the blanks around a key or a value are skipped, and any of the
 * three usual line ends will do. A line that begins with # is a comment. Nothing is expanded. */
#pragma once

#include "lib/base/bytes.h"

/* The three kinds of file differ in their quotes, and in comments at the end of a line. */
enum key_value_syntax {
    /* A # that begins a word starts a comment, except within quotes that begin a word or follow an
     * "=". One pair of quotes around a value is dropped, and any other quote stays. */
    SYNTAX_OF_SETTINGS,
    /* A # after a blank starts a comment, except within a quoted value. Such a value ends at the
     * first quote of its kind. */
    SYNTAX_OF_VARIABLES,
    /* No comment ends a line. All quotes around a key or a value are dropped, paired or not. */
    SYNTAX_OF_CREDENTIALS,
};

/* Only SYNTAX_OF_VARIABLES has faults. The value then keeps its quotes. */
enum quoting_fault {
    QUOTING_IS_SOUND,
    QUOTE_IS_NOT_CLOSED,
    TEXT_FOLLOWS_QUOTE,
};

struct key_value {
    int line; /* counted from 1 */
    const char *key;
    const char *value; /* NULL if the line has no "=", and then the key is the whole line */
    enum quoting_fault fault;
};

struct key_value_reader {
    char *text, *rest;
    enum key_value_syntax syntax;
    int line;
};

#define auto_key_value_reader __attribute__((cleanup(key_value_reader_free)))

/* The reader has a copy of the text, up to its first NUL. */
struct key_value_reader key_value_reader_new(struct bytes text, enum key_value_syntax syntax);
void key_value_reader_free(struct key_value_reader *reader);

/* False at the end. The pair borrows from the reader. */
bool key_value_next(struct key_value_reader *reader, struct key_value *ret);

/* Drops the blanks, line ends and quotes around the text, in place, as SYNTAX_OF_CREDENTIALS does.
 */
char *key_value_trim_quotes(char *text);
