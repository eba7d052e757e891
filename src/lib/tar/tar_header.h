/* The block before each entry of a tar archive. */
#pragma once

#include "lib/tar/tar.h"

/* Entries that describe the next one. */
enum tar_extension {
    TAR_LONG_TARGET = 'K',
    TAR_LONG_PATH = 'L',
    TAR_PAX = 'x',
    TAR_PAX_GLOBAL = 'g',
};

struct tar_header {
    char name[100];
    char mode[8];
    char uid[8];
    char gid[8];
    char size[12];
    char modified[12];
    char checksum[8];
    char type;
    char target[100];
    char magic[8];
    char owner_names[64];
    char device_major[8];
    char device_minor[8];
    char prefix[155]; /* ustar's alone */
    char unused[12];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

/* The sum of the bytes, with spaces in place of the checksum. */
static inline int64_t tar_checksum(struct tar_header header)
{
    int64_t sum = 0;

    memset(header.checksum, ' ', sizeof(header.checksum));
    for (size_t i = 0; i < sizeof(header); i++)
        sum += ((const uint8_t *)&header)[i];
    return sum;
}

static inline int64_t tar_padding(int64_t content_size)
{
    return (TAR_BLOCK - content_size % TAR_BLOCK) % TAR_BLOCK;
}
