/* SPACE's clients may send fields that berth does not know, so those are ignored. One that looks
 * like a misspelling of a real field is refused, since the client means it to have an effect. The
 * real fields and query parameters are those of the OpenAPI document. */
#pragma once

#include "protocol/api/body.h"

struct openapi {
    struct json_t *tree; /* only protocol/ looks into it */
};

/* The parts of a request in which a client names things. */
struct named_parts {
    struct text_list parameters; /* the names in the query */
    struct text_map headers;
    struct client_body body;
};

/* The result is never freed. */
struct openapi openapi_parse(const char *text);

/* method and pattern are a route's. A refusal has REASON_BAD_VALUE, and names both the field that
 * came and the one that it resembles. */
int refuse_near_misses(struct openapi openapi, const char *method, const char *pattern,
                       const struct named_parts *request, struct error *err);
