/* E2B's secrets have no hosts: only a network rule that quotes one sends it anywhere. What else
 * E2B says of a secret is kept in the member e2b of its description. */
#pragma once

#include "server/api/e2b/handler.h"

/* The name under which berth keeps the secret that E2B calls name. */
const char *e2b_secret_name(struct bytes name, struct arena *arena);

/* If the route of e2b_put_secret has a variant, it updates the secret that the path names. */
e2b_handler e2b_put_secret, e2b_get_secret, e2b_list_secrets, e2b_delete_secret;
