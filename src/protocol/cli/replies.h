/* How the CLI reads what a server sends, where the schemas of protocol/api are not enough. */
#pragma once

#include "protocol/api/errors.h"

/* As message_decode, but the text must be an object or a list. For a web page or a YAML file, the
 * error then says what was expected. */
int object_or_list_decode(struct bytes text, struct arena *arena, struct message ret,
                          struct error *err);

/* Reads the body of an error reply, flat or nested, with its details in either form. The message is
 * NULL if the body has none, as when a proxy has answered. */
struct error_view error_reply_read(struct bytes body, struct arena *arena);
