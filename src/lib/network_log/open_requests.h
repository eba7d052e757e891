/* The requests that a gateway has sent on and has yet to log. If it ends first, they are logged as
 * cut. They are in a file too, so that the next keeper does that if this one is killed.
 *
 * The file has a line {"format":1}, and then a line for each change: an entry with the number that
 * the gateway gave its request, or that number alone once the entry is logged. Not thread-safe. */
#pragma once

#include "lib/network_log/network_log.h"

#define OPEN_REQUESTS_FILE NETWORK_LOG_FOLDER "/open"

struct open_requests;

/* Borrows both, and logs what an earlier keeper left open. */
struct open_requests *open_requests_new(int dir, struct network_log *network_log);
void open_requests_free(struct open_requests *requests);

/* These two take the entries of a gateway, which have the number as "request". */
void open_requests_add(struct open_requests *requests, json_t *entry);
void open_requests_remove(struct open_requests *requests, const json_t *entry);
void open_requests_cut_all(struct open_requests *requests);
