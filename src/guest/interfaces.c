#include "guest/interfaces.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "lib/base/file.h"
#include "protocol/link/guest_machine.h"

#define UPLINK "eth0"

static struct sockaddr address_of(in_addr_t address)
{
    struct sockaddr_in internet = {.sin_family = AF_INET, .sin_addr.s_addr = address};
    struct sockaddr generic;

    memcpy(&generic, &internet, sizeof(generic));
    return generic;
}

static bool set_address(int control, int request, in_addr_t address)
{
    struct ifreq change = {.ifr_name = UPLINK, .ifr_addr = address_of(address)};

    return ioctl(control, request, &change) == 0;
}

static bool bring_up(int control, const char *name)
{
    struct ifreq change = {0};

    text_set(change.ifr_name, sizeof(change.ifr_name), name);
    if (ioctl(control, SIOCGIFFLAGS, &change) < 0)
        return false;
    change.ifr_flags |= IFF_UP;
    return ioctl(control, SIOCSIFFLAGS, &change) == 0;
}

int interfaces_start(struct error *err)
{
    auto_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct rtentry route = {.rt_dst = address_of(INADDR_ANY),
                            .rt_genmask = address_of(INADDR_ANY),
                            .rt_gateway = address_of(inet_addr(GUEST_GATEWAY)),
                            .rt_flags = RTF_UP | RTF_GATEWAY};

    if (control < 0 || !bring_up(control, "lo"))
        return error_set(err, errno, "bring up lo");
    /* The gateway speaks IPv4 alone. A kernel without IPv6 has no such file. */
    (void)file_poke(AT_FDCWD, "/proc/sys/net/ipv6/conf/" UPLINK "/disable_ipv6", "1", err);
    if (!set_address(control, SIOCSIFADDR, inet_addr(GUEST_ADDRESS)) ||
        !set_address(control, SIOCSIFNETMASK, htonl(~0U << (32 - GUEST_PREFIX_LENGTH))) ||
        !bring_up(control, UPLINK) || ioctl(control, SIOCADDRT, &route) < 0)
        return error_set(err, errno, "bring up " UPLINK);
    return 0;
}
