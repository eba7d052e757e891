#pragma once

#include <linux/filter.h>

/* The system calls that QEMU may make, from its exec on. */
extern const struct sock_fprog qemu_filter;
