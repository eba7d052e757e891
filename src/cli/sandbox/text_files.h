/* Reads the small files that people write for an option. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/text_list.h"

/* Reads up to 1 MiB of text, and drops a byte order mark. */
int read_text_file(const char *path, struct buffer *into, struct error *err);
/* Adds the variable of each line "[export] KEY=VALUE", as lib/base/key_values.h reads it. An error
 * names the line, but never shows a value. */
int env_file_parse(struct bytes text, struct arena *arena, struct text_map *into,
                   struct error *err);
