/* A certificate authority, as it is stored. lib/authority makes one and signs with it. */
#pragma once

#include "protocol/codec/codec.h"

#define AUTHORITY_FORMAT 1

struct authority {
    const char *key, *certificate; /* both PEM */
    const char *hash; /* the name under which OpenSSL looks the certificate up in a folder */
};

MESSAGE(authority);
