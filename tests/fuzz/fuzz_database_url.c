#include "server/store/postgres.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *url = bytes_to_text(bytes_of(data, size));
    struct error err;

    (void)postgres_check_url(url, &err);
    return 0;
}
