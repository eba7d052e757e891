/* Golden copies: documents and messages as released versions of berth wrote them, one to a line of
 * tests/golden/PATH.jsonl. A copy never changes. A new field gets a new line.
 *
 * Each area's table names the schema of each file. test_golden decodes every line and encodes it
 * again, and fuzz_messages gives its input to every schema here. */
#pragma once

#include "protocol/codec/codec.h"

enum golden_check {
    SAME_BYTES,   /* for all that is stored, hashed or shown to users */
    SAME_MEMBERS, /* for calls, whose writers each had an order of their own */
    SAME_MEANING, /* the same, where writers differed in leaving out what is empty or null */
    DECODES,      /* for what another project writes, of which berth reads a part */
};

struct golden {
    const char *path;
    const struct schema *(*schema)(void);
    enum golden_check check;
};

#define GOLDEN(path, name, check) {path, name##_schema, check}

/* Each table ends with {0}. */
extern const struct golden keeper_goldens[], guest_calls_goldens[], node_goldens[],
    bucket_goldens[], programs_goldens[], store_goldens[], api_goldens[], e2b_goldens[],
    images_goldens[], cli_goldens[];

static const struct golden *const golden_tables[] = {
    keeper_goldens, guest_calls_goldens, node_goldens, bucket_goldens, programs_goldens,
    store_goldens,  api_goldens,         e2b_goldens,  images_goldens, cli_goldens};
