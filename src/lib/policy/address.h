/* IP addresses and ranges. IPv4 is held in its mapped form, so that an address has one spelling. */
#pragma once

#include "lib/base/memory.h"

#define ADDRESS_TEXT_SIZE 52 /* with room for a prefix length */

struct address {
    uint8_t bytes[16];
};

struct range {
    struct address first;
    int prefix; /* of 128 bits, for IPv4 too */
};

struct address address_of_ipv4(const void *four_bytes);
bool address_is_ipv4(const struct address *address);
must_check bool address_parse(const char *text, struct address *ret);
void address_format(const struct address *address, char ret[ADDRESS_TEXT_SIZE]);
/* False for loopback, private, link-local, multicast, translated and other special addresses. */
bool address_is_public(const struct address *address);

/* CIDR, or a lone address. Bits past the prefix are dropped. */
must_check bool range_parse(const char *text, struct range *ret);
void range_format(const struct range *range, char ret[ADDRESS_TEXT_SIZE]);
/* An IPv6 range holds no IPv4 address. */
bool range_contains(const struct range *range, const struct address *address);
