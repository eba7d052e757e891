#include "gateway/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer reply = {0};
    struct dns_query query;
    int code = dns_parse_query(bytes_of(data, size), &query);

    if (code < 0)
        return 0;
    dns_write_reply(&query, code, code == DNS_OK, &reply);
    /* A reply fits any client's datagram, and a name fits one line of the table. */
    if (reply.len > 512 || (code == DNS_OK && strchr(query.name, '\n')))
        abort();
    return 0;
}
