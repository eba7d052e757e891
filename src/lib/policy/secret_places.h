/* The headers and query parameters in which a secret's placeholder is replaced. */
#pragma once

#include "lib/policy/secrets.h"
#include "protocol/policy/rules.h"

/* Whether a secret may be put in this header: it must neither frame nor route a request. */
bool is_credential_header(const char *name);
/* Authorization, or a header in which a well-known service takes its keys. */
bool is_usual_header(const char *name);
/* The word before a credential in Authorization, such as Bearer. */
bool is_usual_scheme(struct bytes word);
/* Letters, digits and "-._~", which a query holds without an escape. */
bool is_parameter_name(const char *name);

/* Header names match in any letter case, and those of parameters do not. */
bool secret_names_header(const struct secret *secret, const char *header);
bool secret_names_parameter(const struct secret *secret, const char *parameter);

/* A running gateway outlives an upgrade, and that of the first release replaced the placeholder of
 * a secret with no headers in any header. To restrict it, this gives each such secret the usual
 * headers and those that the rules set from it, and sets usual_headers. A current gateway sees that
 * flag and ignores the list. */
void secrets_list_usual_headers(struct unsealed_secret_list *secrets, struct rule_list rules,
                                struct arena *arena);
