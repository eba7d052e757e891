/* The requests that a gateway has sent upstream and has not logged yet. If the gateway ends first,
 * they are logged as cut. They are in a file too, so that the next keeper can log them if this one
 * is killed.
 *
 * The file has a line {"format":1}, and then a line for each change: the gateway's begin packet, or
 * its request number alone once the entry is logged. Not thread-safe. */
#pragma once

#include "lib/network_log/network_log.h"
#include "protocol/gateway/packets.h"

#define OPEN_REQUESTS_FILE NETWORK_LOG_FOLDER "/open"

struct open_requests;

/* Borrows both, and logs what an earlier keeper left open. */
struct open_requests *open_requests_new(int dir, struct network_log *network_log);
void open_requests_free(struct open_requests *requests);

void open_requests_add(struct open_requests *requests, const struct gateway_packet *begin);
void open_requests_remove(struct open_requests *requests, const struct gateway_packet *report);
void open_requests_cut_all(struct open_requests *requests);
