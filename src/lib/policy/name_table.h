/* The table of synthetic addresses, one for each name that the guest has looked up.
 *
 * Its file is NAMES_HEADER and then a name on each line: line n, from 1, stands for 198.18.0.0 + n.
 * Lines are only ever added, and one that is no name keeps its number, so no address is reused.
 * Not thread-safe. */
#pragma once

#include "lib/base/error.h"
#include "lib/policy/hosts.h"

#define NAMES_HEADER "berth-names 1\n"
#define NAMES_LIMIT 65535
#define NAMES_FILE_LIMIT ((size_t)(NAMES_LIMIT + 2) * (NAME_SIZE + 2))

struct names;

/* Writes the header of a new file, or checks that of an old one. fd appends. */
int names_prepare_file(int fd, struct error *err);

/* content is what the file holds; additions are written to fd, which is borrowed. */
int names_load(struct bytes content, int fd, struct names **ret, struct error *err);
void names_free(struct names *names);

/* Addresses are in host byte order. -ENOBUFS for a new name once the table has limit of them. */
int names_assign(struct names *names, const char *name, size_t limit, uint32_t *ret_address);
/* NULL if no name has this address. The text lasts as long as the table. */
const char *names_find(const struct names *names, uint32_t address);
