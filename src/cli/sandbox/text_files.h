/* Small files that people write. */
#pragma once

#include "protocol/codec/json.h"

/* Up to 1 MiB of UTF-8, without a byte order mark. */
int read_text_file(const char *path, struct buffer *into, struct error *err);
/* Lines of [export] KEY=VALUE, where one pair of quotes around the value is dropped and nothing is
 * expanded. An error names the line, but never a value. */
int env_file_parse(struct bytes text, json_t *into, struct error *err);
