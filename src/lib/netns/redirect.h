#pragma once

#include "lib/base/error.h"

/* Turns the guest's TCP to the gateway's port, and its UDP to the same port of the tap's address,
 * where only DNS is served and the kernel refuses the rest. socket is a NETLINK_NETFILTER one. */
int redirect_install(int socket, struct error *err);
