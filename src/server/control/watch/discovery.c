#include "server/control/watch/discovery.h"

#include <netdb.h>
#include <poll.h>

#include "lib/base/log.h"
#include "server/control/cluster/cluster.h"
#include "server/control/watch/node_watch.h"

#define DISCOVERY_INTERVAL_MS 2000

static void add_addresses(const char *name, struct hash_map *addresses, bool *failed)
{
    const char *colon = strrchr(name, ':');
    size_t bracket = *name == '[';
    auto_free char *host = bytes_to_text(bytes_of(name + bracket, colon - name - 2 * bracket));
    struct addrinfo *found = NULL;
    int result =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    *failed |= result != 0 && result != EAI_NONAME;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        char number[INET6_ADDRSTRLEN];

        if (getnameinfo(entry->ai_addr, entry->ai_addrlen, number, sizeof(number), NULL, 0,
                        NI_NUMERICHOST) != 0)
            continue;
        auto_free char *address =
            text_format(entry->ai_family == AF_INET6 ? "[%s]%s" : "%s%s", number, colon);
        (void)hash_map_set(addresses, address, NULL);
    }
    if (found)
        freeaddrinfo(found);
}

void *discovery_run(void *argument)
{
    struct control *control = argument;
    auto_hash_map struct hash_map addresses = {0};
    struct error err;

    do {
        auto_hash_map struct hash_map fresh = {0};
        bool failed = false;

        FOR_EACH (name, control->cluster->node_addresses)
            add_addresses(*name, &fresh, &failed);
        /* While the resolver fails, no address is dropped. */
        if (!failed)
            hash_map_free(&addresses);
        HASH_MAP_FOR_EACH (address, &fresh)
            (void)hash_map_set(&addresses, address->key, NULL);
        if (node_watch_set_addresses(control, &addresses, &err) < 0)
            log_warning("watch the nodes: %s", err.text);
    } while (io_wait(control->closing_fd, POLLIN, deadline_after(DISCOVERY_INTERVAL_MS)) ==
             -ETIMEDOUT);
    return NULL;
}
