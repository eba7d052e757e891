/* The sockets on which the guest's packets arrive, inside its namespace. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/namespaces.h"

struct listeners {
    int tcp;
    int dns;
};

/* Whatever it leaves in ret is the caller's to close, also after a failure. */
int listeners_open(struct namespaces namespaces, struct listeners *ret, struct error *err);
