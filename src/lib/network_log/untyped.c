/* Wrappers for callers that still hold JSON. They go with their last caller. */
#include "lib/network_log/open_requests.h"
#include "protocol/codec/schema.h"

#define READ(json)                                                                                 \
    auto_arena struct arena arena = {0};                                                           \
    struct gateway_packet packet = {0};                                                            \
    (void)message_from_json(json, &arena, gateway_packet_target(&packet), &(struct error){0})

void network_log_add(struct network_log *network_log, const json_t *entry)
{
    READ(entry);
    network_log_add_typed(network_log, &packet.entry);
}

json_t *network_log_read(int dir, int64_t after, size_t limit)
{
    auto_arena struct arena arena = {0};
    struct network_log_page page = {network_log_read_typed(dir, after, limit, &arena)};
    auto_json json_t *tree = message_to_json(network_log_page_message(&page));

    return json_incref(json_object_get(tree, "entries"));
}

void open_requests_add(struct open_requests *requests, json_t *entry)
{
    READ(entry);
    open_requests_add_typed(requests, &packet);
}

void open_requests_remove(struct open_requests *requests, const json_t *entry)
{
    READ(entry);
    open_requests_remove_typed(requests, &packet);
}
