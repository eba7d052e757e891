#include "lib/policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#define MAPPED_BITS 96

static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};

static const char *const special_ranges[] = {
    "0.0.0.0/8",        /* this network; dialling it reaches the host */
    "10.0.0.0/8",       /* private */
    "100.64.0.0/10",    /* carrier-grade NAT */
    "127.0.0.0/8",      /* loopback */
    "168.63.129.16/32", /* Azure's host services, though it looks public */
    "169.254.0.0/16",   /* link-local, with cloud metadata */
    "172.16.0.0/12",    /* private */
    "192.0.0.0/24",     /* protocol assignments */
    "192.0.2.0/24",     /* documentation */
    "192.88.99.0/24",   /* 6to4 relays */
    "192.168.0.0/16",   /* private */
    "198.18.0.0/15",    /* benchmarks, and the gateway's synthetic addresses */
    "198.51.100.0/24",  /* documentation */
    "203.0.113.0/24",   /* documentation */
    "224.0.0.0/3",      /* multicast, reserved and broadcast */
    "::/3",             /* loopback, NAT64 and the other forms that wrap IPv4 */
    "2001::/23",        /* protocol assignments, with Teredo */
    "2001:db8::/32",    /* documentation */
    "2002::/16",        /* 6to4 */
    "3fff::/20",        /* documentation */
    "4000::/2",         /* unassigned */
    "8000::/1",         /* unique local, link-local and multicast */
};

struct address address_of_ipv4(const void *four_bytes)
{
    struct address address;

    memcpy(address.bytes, mapped_prefix, sizeof(mapped_prefix));
    memcpy(address.bytes + sizeof(mapped_prefix), four_bytes, 4);
    return address;
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, mapped_prefix, sizeof(mapped_prefix)) == 0;
}

bool address_parse(const char *text, struct address *ret)
{
    struct in_addr ipv4;

    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, ret->bytes) == 1;
    *ret = address_of_ipv4(&ipv4);
    return true;
}

void address_format(const struct address *address, char ret[ADDRESS_TEXT_SIZE])
{
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + sizeof(mapped_prefix), ret, ADDRESS_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, address->bytes, ret, ADDRESS_TEXT_SIZE);
}

bool address_is_public(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(special_ranges); i++) {
        struct range special;
        if (!range_parse(special_ranges[i], &special) || range_contains(&special, address))
            return false;
    }
    return true;
}

static struct address masked(struct address address, int prefix)
{
    for (int bit = prefix; bit < 128; bit++)
        address.bytes[bit / 8] &= ~(0x80 >> bit % 8);
    return address;
}

bool range_parse(const char *text, struct range *ret)
{
    char copy[ADDRESS_TEXT_SIZE];
    struct address address;

    if (!text_set(copy, sizeof(copy), text))
        return false;

    char *length = copy;
    strsep(&length, "/");
    int skipped = strchr(copy, ':') ? 0 : MAPPED_BITS;
    int64_t prefix = 128 - skipped;
    if (!address_parse(copy, &address) ||
        (length && !text_to_integer(length, 0, 128 - skipped, &prefix)))
        return false;
    ret->prefix = (int)prefix + skipped;
    ret->first = masked(address, ret->prefix);
    return true;
}

void range_format(const struct range *range, char ret[ADDRESS_TEXT_SIZE])
{
    address_format(&range->first, ret);
    size_t used = strlen(ret);
    (void)snprintf(ret + used, ADDRESS_TEXT_SIZE - used, "/%d",
                   range->prefix - (address_is_ipv4(&range->first) ? MAPPED_BITS : 0));
}

bool range_contains(const struct range *range, const struct address *address)
{
    struct address first = masked(*address, range->prefix);

    return address_is_ipv4(address) == address_is_ipv4(&range->first) &&
           memcmp(&first, &range->first, sizeof(first)) == 0;
}
