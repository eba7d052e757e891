/* The system calls that QEMU may make. */
#pragma once

#include "lib/launch/syscall_filter.h"

int qemu_filter_compile(struct syscall_program *ret, struct error *err);
