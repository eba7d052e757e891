/* SHA-256, as 64 lower-case hexadecimal digits. */
#pragma once

#include "lib/base/bytes.h"

#define DIGEST_SIZE 65

/* Empty, or a valid digest. So it cannot hold a path. */
struct digest {
    char hex[DIGEST_SIZE];
};

/* NULL is not a digest. */
bool digest_parse(const char *hex, struct digest *ret);

void digest_of(struct bytes content, char ret[DIGEST_SIZE]);
bool digest_is_valid(const char *hex);

/* For content that comes in pieces. The last call frees it, and ret may be NULL. */
struct digester;
struct digester *digester_new(void);
void digester_add(struct digester *digester, struct bytes piece);
void digester_end(struct digester *digester, char ret[DIGEST_SIZE]);

/* 0 or a negative errno. */
int digest_of_file(int fd, char ret[DIGEST_SIZE]);
