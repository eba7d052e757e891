/* The headers and query parameters in which a secret's placeholder is replaced. */
#pragma once

#include "lib/policy/secrets.h"

/* Authorization, or a header in which a well-known service takes its keys. */
bool is_usual_header(const char *name);
/* The word before a credential in Authorization, such as Bearer. */
bool is_usual_scheme(struct bytes word);
/* Letters, digits and "-._~", which a query holds without an escape. */
bool is_parameter_name(const char *name);

/* Header names match in any letter case, and those of parameters do not. */
bool secret_names_header(const struct secret *secret, const char *header);
bool secret_names_parameter(const struct secret *secret, const char *parameter);

/* A sandbox's gateway outlives an upgrade, and the first release's put a secret with no headers
 * anywhere. This gives each such secret of the list the usual headers, and those that the rules set
 * from it, and marks it with usual_headers. A current gateway then ignores that list. */
void secrets_list_usual_headers(json_t *secrets, const json_t *rules);
