#pragma once

#include "lib/base/error.h"

/* Installs berth-server's seccomp filter. From then on the process can use files, threads and
 * sockets, but cannot start a program or a process, signal or trace another, or listen anew. */
int server_filter_calls(struct error *err);
