#include "lib/netns/namespace.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>
#include <linux/rtnetlink.h>

#include "lib/base/file.h"
#include "lib/base/thread.h"
#include "lib/netns/namespace_child.h"
#include "lib/netns/redirect.h"
#include "lib/upstream/netlink.h"
#include "protocol/link/guest_machine.h"

struct construction {
    char uid_map[32]; /* empty for root, who needs no user namespace */
    char gid_map[32];
    struct namespaces namespaces;
    int route_socket;
    int filter_socket;
    int tap_index;
};

static bool poke(const char *path, const char *text)
{
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

static const char *make_tap(struct construction *work)
{
    struct ifreq tap = {.ifr_name = GUEST_TAP_NAME,
                        .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    /* In a shared table, another thread's fork could keep the tap busy when the VMM wants it. */
    if (unshare(CLONE_FILES) < 0)
        return "create the tap";

    auto_fd int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return "open /dev/net/tun (it must exist, and be open to this user)";
    if (ioctl(fd, TUNSETIFF, &tap) < 0 || ioctl(fd, TUNSETPERSIST, 1) < 0 ||
        ioctl(work->route_socket, SIOCGIFINDEX, &tap) < 0)
        return "create the tap";
    work->tap_index = tap.ifr_ifindex;
    return NULL;
}

static const char *furnish_from_inside(void *argument)
{
    struct construction *work = argument;

    if (*work->uid_map) {
        if (!poke("/proc/self/setgroups", "deny") || !poke("/proc/self/uid_map", work->uid_map) ||
            !poke("/proc/self/gid_map", work->gid_map))
            return "map this user into a user namespace (allow that, or run as root)";
        work->namespaces.user = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
        if (work->namespaces.user < 0)
            return "open the user namespace";
    }
    work->namespaces.net = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    if (work->namespaces.net < 0)
        return "open the network namespace";
    work->route_socket = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    work->filter_socket = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (work->route_socket < 0 || work->filter_socket < 0)
        return "open netlink (the kernel needs nf_tables)";
    /* Neither is vital where /proc/sys is read-only: nothing listens on IPv6, and refusals of UDP
     * would only be rationed. */
    (void)poke("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    (void)poke("/proc/sys/net/ipv4/icmp_ratemask", "0");
    return make_tap(work);
}

static int raise_tap(const struct construction *work, struct error *err)
{
    struct ifinfomsg link = {
        .ifi_index = work->tap_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    struct ifaddrmsg address = {
        .ifa_family = AF_INET, .ifa_prefixlen = GUEST_PREFIX_LENGTH, .ifa_index = work->tap_index};
    struct netlink_batch batch = {0};
    struct ether_addr hardware;

    mnl_attr_put(netlink_add(&batch, RTM_SETLINK, 0, bytes_of(&link, sizeof(link))), IFLA_ADDRESS,
                 sizeof(hardware), ether_aton_r(GUEST_GATEWAY_MAC, &hardware));
    mnl_attr_put_u32(
        netlink_add(&batch, RTM_NEWADDR, NLM_F_CREATE, bytes_of(&address, sizeof(address))),
        IFA_LOCAL, inet_addr(GUEST_GATEWAY));

    int result = netlink_run(work->route_socket, &batch, NULL, 0);
    return result < 0 ? error_set(err, result, "bring up the tap") : 0;
}

static void *close_and_free(void *fd)
{
    close_fd(fd);
    free(fd);
    return NULL;
}

/* Closing a socket that has changed nftables waits for an RCU grace period, of 10 ms or more. */
static void close_in_background(int fd)
{
    int *copy = alloc_zeroed(sizeof(*copy));

    *copy = fd;
    if (thread_start(close_and_free, copy, NULL) < 0)
        close_and_free(copy);
}

int network_make_namespaces(struct namespaces *ret, struct error *err)
{
    struct construction work = {.namespaces = {-1, -1}, .route_socket = -1, .filter_socket = -1};
    int flags = CLONE_NEWNET;

    if (geteuid() != 0) {
        flags |= CLONE_NEWUSER;
        (void)snprintf(work.uid_map, sizeof(work.uid_map), "%u %u 1", geteuid(), geteuid());
        (void)snprintf(work.gid_map, sizeof(work.gid_map), "%u %u 1", getegid(), getegid());
    }

    bool failed = namespace_child_run(furnish_from_inside, &work, flags, err) < 0 ||
                  raise_tap(&work, err) < 0 || redirect_install(work.filter_socket, err) < 0;
    close_fd(&work.route_socket);
    close_in_background(work.filter_socket);
    if (failed) {
        close_fd(&work.namespaces.net);
        close_fd(&work.namespaces.user);
        return error_pass(err);
    }
    *ret = work.namespaces;
    return 0;
}
