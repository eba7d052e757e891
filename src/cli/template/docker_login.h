/* The credentials that `docker login` has stored. */
#pragma once

#include "protocol/codec/json.h"

/* {username, password} or {identity_token} for the registry, or NULL if there is none. */
int docker_login_find(const char *host, json_t **ret, struct error *err);
