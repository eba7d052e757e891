/* Saves guest memory that a VMM maps privately from a file: a clone of that file, with the pages
 * that the VMM has since written laid over it. */
#pragma once

#include "vmm/jail.h"

/* mapped is the file's path in the jail's root, where it stays even once its name on the host is
 * gone. Nothing may write to the guest's memory meanwhile. */
int memory_image_save(const struct jail *jail, const char *mapped, int64_t size, int folder,
                      const char *name, struct error *err);

/* Finds the address of the whole file's private mapping in the text of /proc/PID/maps. */
must_check bool memory_image_locate(const char *maps, const char *mapped, int64_t size,
                                    uint64_t *ret);
