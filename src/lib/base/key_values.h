/* Reads KEY=VALUE lines, as people write them in berth.conf, in files of variables and in AWS's
 * file of credentials.
 *
 * A byte order mark, empty lines and the blanks around a key or a value are skipped, and any of the
 * three usual line ends will do. A comment starts with a # that begins a line or follows a blank.
 * One pair of quotes around a value is dropped and shields a # inside it. Nothing is expanded. */
#pragma once

#include "lib/base/bytes.h"

/* With either fault the value is still given, with any quote that has no partner left in it. */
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
    int line;
};

#define auto_key_value_reader __attribute__((cleanup(key_value_reader_free)))

/* The reader has a copy of the text, up to its first NUL. */
struct key_value_reader key_value_reader_new(struct bytes text);
void key_value_reader_free(struct key_value_reader *reader);

/* False at the end. The pair borrows from the reader. */
bool key_value_next(struct key_value_reader *reader, struct key_value *ret);
