#include "lib/config/config.h"
#include "lib/config/listen.h"

/* Keeps the fuzzer from reading whichever of the host's files it can spell. */
static bool names_a_file(struct bytes text)
{
    auto_free char *copy = bytes_to_text(text);

    return strcasestr(copy, "upstream") != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_config struct config config = config_defaults();
    union socket_address address;
    struct error err;

    if (names_a_file(bytes_of(data, size)) || config_parse(&config, bytes_of(data, size), &err) < 0)
        return 0;
    if (config.pool < 0 || config.cpus < 1 ||
        (config.listen && !listen_parse(config.listen, &address)))
        abort();
    return 0;
}
