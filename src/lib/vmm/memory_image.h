/* Saves guest memory that a VMM maps privately from a file: a clone of that file, with the pages
 * that the VMM has since written laid over it. */
#pragma once

#include "lib/vmm/jail.h"

/* mapped is the file's path in the jail's root, where it stays even once its name on the host is
 * gone. Returns the image, which is exact only if nothing wrote to the guest's memory meanwhile. */
int memory_image_save(const struct jail *jail, const char *mapped, int64_t size, int folder,
                      const char *name, struct error *err);

/* Makes such an image exact, while nothing writes. A page that was written once counts as written
 * for good, since the guest has no balloon. */
int memory_image_amend(const struct jail *jail, const char *mapped, int64_t size, int image,
                       struct error *err);

/* Firecracker maps what lies above 3 GiB, and above 255 GiB, apart from the rest. */
#define MEMORY_MOST_MAPPINGS 8

struct memory_layout {
    size_t count;
    struct memory_mapping {
        uint64_t address;
        uint64_t offset; /* in the file */
        uint64_t size;
    } mappings[MEMORY_MOST_MAPPINGS];
};

/* Finds the file's private mappings in the text of /proc/PID/maps. False unless they cover each of
 * its bytes once. */
must_check bool memory_image_locate(const char *maps, const char *mapped, int64_t size,
                                    struct memory_layout *ret);
