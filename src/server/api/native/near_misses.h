/* SPACE's clients may send fields that berth does not know, so those are ignored. One that looks
 * like a misspelling of a real field is refused, since the client means it to have an effect. The
 * real fields and query parameters are those of the OpenAPI document. No I/O. */
#pragma once

#include "lib/http/exchange.h"
#include "protocol/codec/json.h"

/* method and pattern are a route's. head and body may be NULL. Refuses with the reason bad_value,
 * and names both the field that came and the one that it resembles. */
int native_refuse_near_misses(const char *method, const char *pattern, const struct http_head *head,
                              const struct http_target *target, const json_t *body,
                              struct error *err);
